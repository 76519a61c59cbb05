#include "reference/bounds/elementwise.h"
#include "reference/execute/worker.h"
#include "support/vectorized.h"

namespace normcheck::formula {
namespace {

// Gives the runs of an operand with their elements side by side, whatever its stride.
class RunReader {
 public:
  RunReader() = default;
  RunReader(const Block& block, int64_t step, Buffers& buffers) : run_(block.run), step_(step) {
    if (step != 1) spare_ = buffers.fresh({{0}, {kRunLength}}, run_.planes);
  }

  Run read(int64_t start, int64_t at, int64_t size) {
    if (step_ == 1) return run_.from(start + at);
    if (step_ != 0 || std::exchange(repeated_, start) != start) collect(run_.from(start + at * step_), size);
    return spare_.run;
  }

 private:
  NORMCHECK_VECTORIZED void collect(Run first, int64_t size) const {
    for (int plane = 0; plane < first.planes; ++plane) {
      const double* from = first[plane];
      double* __restrict to = spare_.run[plane];
      if (step_ == 0) std::fill_n(to, size, *from);
      for (int64_t i = 0; i < size && step_ != 0; ++i) to[i] = from[i * step_];
    }
  }

  Run run_;
  int64_t step_ = 1;
  Block spare_;
  std::optional<int64_t> repeated_;  // the element that the spare block is full of
};

// Calls use(operands, at, size) for each run of the box.
template <class Use>
void for_runs_of(const Task& task, std::span<Block> blocks, Use use) {
  constexpr int64_t kShortest = 16;
  const auto runs_of_all = [&] {
    return Runs<3>(task.box.size, {&blocks[0].strides, &blocks[blocks.size() / 2].strides, &blocks.back().strides});
  };
  if (runs_of_all().length() < kShortest) {
    for (Block& block : blocks) block = task.buffers.dense(block);
  }
  const Runs<3> runs = runs_of_all();
  std::array<RunReader, 3> readers;
  for (size_t k = 0; k < blocks.size(); ++k) readers[k] = {blocks[k], runs.steps()[k], task.buffers};
  int64_t done = 0;
  runs.each([&](const Runs<3>::Offsets& starts) {
    for (int64_t at = 0; at < runs.length(); at += kRunLength) {
      const int64_t size = std::min(kRunLength, runs.length() - at);
      const auto read = [&](size_t k) { return readers[k].read(starts[k], at, size); };
      const Run a = read(0);
      const Run b = blocks.size() > 1 ? read(1) : a;
      use({a, b, blocks.size() > 2 ? read(2) : b}, done, size);
      done += size;
    }
  });
}

}  // namespace

Block apply_function(const Task& task) {
  const Elementwise function(task.site());
  const Function& row = *task.node.as<Call>().function;
  std::array<Block, 3> all;
  const std::span blocks(all.data(), row.arity);
  bool has_errors = function.rounds();
  for (size_t k = 0; k < blocks.size(); ++k) {
    blocks[k] = task.operand(k, task.box);
    if (task.stage == Stage::screen && k < row.first_value()) blocks[k] = blocks[k].values();
    has_errors = has_errors || blocks[k].run.has_errors();
  }
  // A step that may go the other way is for the simulation.
  if (task.stage != Stage::simulation && row.kind >= Function::Kind::step && !row.keeps_error) has_errors = false;
  Block result = task.fresh(has_errors);
  bool is_sure = true;
  const auto evaluate = [&](const Elementwise::Operands& operands, int64_t at, int64_t size) {
    const Run run = result.run.from(at);
    task.read_ahead.step();
    if (task.stage == Stage::screen && run.has_errors()) return function.screen(operands, run, size);
    function.compute(operands, run, size);
    if (task.stage != Stage::simulation) return;
    if (run.has_errors()) return function.simulate(operands, run, size, task.place_of(task.box) + at);
    is_sure = is_sure && function.is_sure(operands, run, size);
  };
  for_runs_of(task, blocks, evaluate);
  if (is_sure) return result;
  result = task.fresh(true);
  for_runs_of(task, blocks, evaluate);
  return result;
}

}  // namespace normcheck::formula
