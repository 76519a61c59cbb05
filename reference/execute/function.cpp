#include "reference/bounds/elementwise.h"
#include "reference/execute/worker.h"
#include "support/vectorized.h"

namespace normcheck::formula {
namespace {

template <class Item>
using FewOf = boost::container::static_vector<Item, kLongestChain>;

// Gives the runs of an operand with their elements side by side, whatever its stride.
class RunReader {
 public:
  RunReader(const Block& block, int64_t step, Buffers& buffers) : whole_(block.run), step_(step) {
    if (step != 1) spare_ = buffers.fresh({{0}, {kRunLength}}, whole_.planes);
    run = step == 1 ? whole_ : spare_.run;
  }

  void move_to(int64_t start, int64_t at, int64_t size) {
    if (step_ == 1) {
      run.data = whole_.data + start + at;
    } else if (step_ != 0 || std::exchange(repeated_, start) != start) {
      collect(start + at * step_, size);
    }
  }

  Run run;

 private:
  NORMCHECK_VECTORIZED void collect(int64_t first, int64_t size) const {
    for (int plane = 0; plane < run.planes; ++plane) {
      const double* from = whole_[plane] + first;
      double* __restrict to = run[plane];
      if (step_ == 0) std::fill_n(to, size, *from);
      for (int64_t i = 0; i < size && step_ != 0; ++i) to[i] = from[i * step_];
    }
  }

  Run whole_;
  int64_t step_;
  Block spare_;
  std::optional<int64_t> repeated_;  // the element that the spare block is full of
};

// Goes through some blocks of a task's box together.
class Walk {
 public:
  Walk(const Task& task, FewOf<Block>& blocks) : runs_(runs_of(task, blocks)) {
    constexpr int64_t kShortest = 16;
    if (runs_.length() < std::min(kShortest, task.box.volume())) {
      for (Block& block : blocks) block = task.buffers.dense(block);
      runs_ = runs_of(task, blocks);
    }
    for (const Block& block : blocks) readers_.emplace_back(block, runs_.steps()[readers_.size()], task.buffers);
  }

  // Where the walk is in that block.
  const Run& operator[](size_t block) const { return readers_[block].run; }

  // Calls use(at, size) at each run.
  template <class Use>
  void each(int64_t longest, Use use) {
    int64_t done = 0;
    runs_.each([&](const Runs<kLongestChain>::Offsets& starts) {
      for (int64_t at = 0; at < runs_.length(); at += longest) {
        const int64_t size = std::min(longest, runs_.length() - at);
        for (size_t k = 0; k < readers_.size(); ++k) readers_[k].move_to(starts[k], at, size);
        use(done, size);
        done += size;
      }
    });
  }

 private:
  static Runs<kLongestChain> runs_of(const Task& task, const FewOf<Block>& blocks) {
    std::array<const Extents*, kLongestChain> strides;
    for (size_t k = 0; k < strides.size(); ++k) strides[k] = &blocks[std::min(k, blocks.size() - 1)].strides;
    return {task.box.size, strides};
  }

  Runs<kLongestChain> runs_;
  FewOf<RunReader> readers_;
};

// A step that may go the other way is for the simulation.
bool hands_on_errors(const Function& row) { return row.kind < Function::Kind::step || row.keeps_error; }

// A function with its links, in the screen.
class Chain {
 public:
  explicit Chain(const Task& task) : task_(task) { add(task); }

  Block make() {
    Block result = task_.fresh(links_.back().has_errors);
    Walk walk(task_, blocks_);
    alignas(64) std::array<std::array<double, kPlainPlanes * kPitch>, 2> between;  // the links write to each in turn
    for (size_t i = 0; i < links_.size(); ++i) {
      Link& link = links_[i];
      link.result = {between[i % 2].data(), kPitch, link.has_errors ? kPlainPlanes : 1};
      for (size_t k = 0; k < link.operands.size(); ++k)
        link.operands[k] = link.sources[k] == kBefore ? links_[i - 1].result : walk[link.sources[k]];
    }
    links_.back().result = result.run;
    // Only pointers move. A copy of a whole run would wait for the stores of the loop before it.
    walk.each(links_.size() > 1 ? kLength : kRunLength, [&](int64_t at, int64_t size) {
      task_.read_ahead.step();
      links_.back().result.data = result.run.data + at;
      for (Link& link : links_) {
        for (size_t k = 0; k < link.operands.size(); ++k) {
          if (link.sources[k] != kBefore) link.operands[k].data = walk[link.sources[k]].data;
        }
        link.has_errors ? link.function.screen(link.operands, link.result, size)
                        : link.function.compute(link.operands, link.result, size);
      }
    });
    return result;
  }

 private:
  static constexpr int64_t kLength = kRunLength / 2;  // since more blocks share the cache
  static constexpr int64_t kPitch = kLength + 8;
  static constexpr size_t kBefore = kLongestChain;

  struct Link {
    Elementwise function;
    std::array<size_t, 3> sources;  // of its operands: one of the blocks, or the link before
    bool has_errors;
    Elementwise::Operands operands;
    Run result;
  };

  void add(const Task& task) {
    const Function& row = *task.node.as<Call>().function;
    const Elementwise function(task.site());
    std::array<size_t, 3> sources{};
    bool has_errors = function.rounds();
    for (size_t k = 0; k < row.arity; ++k) {
      const std::optional<Task> link = task.link(k);
      if (link && links_.empty()) add(*link);
      sources[k] = link ? kBefore : blocks_.size();
      if (!link) blocks_.push_back(task.operand(k, task.box));
      if (k >= row.first_value()) has_errors |= link ? links_.back().has_errors : blocks_.back().run.has_errors();
    }
    std::fill(sources.begin() + static_cast<ptrdiff_t>(row.arity), sources.end(), sources[row.arity - 1]);
    links_.push_back({function, sources, has_errors && hands_on_errors(row)});
  }

  const Task& task_;
  FewOf<Block> blocks_;
  FewOf<Link> links_;
};

}  // namespace

Block apply_function(const Task& task) {
  if (task.stage == Stage::screen) return Chain(task).make();
  const Elementwise function(task.site());
  const Function& row = *task.node.as<Call>().function;
  FewOf<Block> blocks;
  bool has_errors = function.rounds();
  for (size_t k = 0; k < row.arity; ++k) has_errors |= blocks.emplace_back(task.operand(k, task.box)).run.has_errors();
  Block result = task.fresh(has_errors && (task.stage == Stage::simulation || hands_on_errors(row)));
  Walk walk(task, blocks);
  bool is_sure = true;
  const auto evaluate = [&](int64_t at, int64_t size) {
    const Elementwise::Operands operands = {walk[0], walk[row.arity / 2], walk[row.arity - 1]};
    const Run run = result.run.from(at);
    task.read_ahead.step();
    function.compute(operands, run, size);
    if (task.stage != Stage::simulation) return;
    if (run.has_errors()) return function.simulate(operands, run, size, task.place_of(task.box) + at);
    is_sure = is_sure && function.is_sure(operands, run, size);
  };
  walk.each(kRunLength, evaluate);
  if (is_sure) return result;
  result = task.fresh(true);
  walk.each(kRunLength, evaluate);
  return result;
}

}  // namespace normcheck::formula
