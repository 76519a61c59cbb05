#include "reference/execute/worker.h"

#include <numeric>

#include "reference/execute/exact.h"
#include "support/interrupt.h"
#include "support/threads.h"

namespace normcheck::formula {
namespace {

Block perform(const Task& task) {
  using enum Primitive;
  switch (task.node.primitive) {
    case input: return read_input(task);
    case constant: return read_constant(task);
    case same: return reshape_block(task);
    case view: return view_block(task);
    case place: return place_block(task);
    case patch: return patch_block(task);
    case concat: return join_blocks(task);
    case gather: return gather_block(task);
    case scatter:
    case put: return scatter_block(task);
    case function: return apply_function(task);
    case sum: return add_up(task);
    case product: return multiply_blocks(task);
    case own_gradient: return task.operand(0);
    default: return go_along_lines(task);
  }
}

}  // namespace

Block Worker::evaluate(Term node, const Box& box) {
  return plan.kept(node) != nullptr ? from_kept(node, box) : run(node, box);
}

Block Worker::run(Term root, const Box& box) {
  TileProgram& program = programs_[root];
  if (program.empty()) program = tile_program(plan, root);
  spread_needs(plan, program, box);
  for (size_t place = 0; place < program.size(); ++place) {
    TileStep& step = program[place];
    if (!step.box || step.made_at != place) continue;
    throw_if_interrupted();
    if (step.node != root && plan.kept(step.node) != nullptr) {
      step.block = from_kept(step.node, *step.box);
    } else {
      const Task task(*this, program, place);
      step.block = perform(task);
      if (plan.stage == Stage::exact) add_residuals(task, step.block);
    }
    for (const size_t operand : step.releases) {
      if (program[operand].last_use == place) program[operand].block.memory.reset();
    }
  }
  return std::move(program.back().block);
}

void Worker::make_kept(Term node, std::span<const int64_t> tiles, bool waits) {
  Plan::Kept& kept = *plan.kept(node);
  for (const int64_t index : tiles) {
    Plan::Kept::Tile& tile = kept.tiles[index];
    if (tile.is_made) continue;
    std::unique_lock lock(tile.mutex, std::defer_lock);
    waits ? lock.lock() : void(lock.try_lock());
    if (!lock.owns_lock() || tile.is_made) continue;
    ++depth_;
    copy(run(node, kept.tiling[index]), kept.block.part(kept.tiling[index]));
    --depth_;
    if (kept.tiling.count() == 1) programs_.erase(node);
    tile.is_made = true;
    ++kept.made;
  }
}

Block Worker::from_kept(Term node, const Box& box) {
  Plan::Kept& kept = *plan.kept(node);
  if (kept.is_whole()) return kept.block.part(box);
  // The steps of a long scan are made from the first on, since the stack would not hold them from the last on.
  constexpr int kDeepest = 32;
  for (const Term before : depth_ == kDeepest ? plan.unmade_before(node) : Terms()) {
    std::vector<int64_t> all(plan.kept(before)->tiling.count());
    std::iota(all.begin(), all.end(), 0);
    make_kept(before, all, true);
  }
  std::vector<int64_t> tiles = kept.tiling.indices_in(box);
  std::erase_if(tiles, [&](int64_t index) { return kept.tiles[index].is_made.load(); });
  // The screen has a thread for each tile. In the simulation one element may need most of a layer, and gets helpers.
  const int64_t wanted = plan.stage == Stage::simulation ? std::ssize(tiles) / 4 : 0;
  const int64_t helpers = std::max<int64_t>(std::min(wanted, threads_ - 1 - plan.helpers), 0);
  plan.helpers += helpers;
  on_threads(1 + helpers, [&](int64_t thread) {
    // First the tiles that no other thread is at, so that all help.
    if (thread == 0) return make_kept(node, tiles, false);
    Worker(plan, inputs, threads_).make_kept(node, tiles, false);
    --plan.helpers;
  });
  make_kept(node, tiles, true);
  return kept.block.part(box);
}

Task::Task(Worker& worker, const TileProgram& program, size_t place)
    : node(*program[place].node),
      box(*program[place].box),
      plan(worker.plan),
      stage(plan.stage),
      buffers(worker.buffers),
      inputs(worker.inputs),
      read_ahead(worker.read_ahead),
      worker_(worker),
      program_(program),
      place_(place) {}

Block Task::operand(size_t index, const Box& part) const {
  const TileStep& made = program_[program_[place_].operands[index]];
  const bool has_it = made.box && made.last_use >= program_[place_].made_at && made.box->holds(part);
  return has_it ? made.block.part(part) : worker_.evaluate(made.node, part);
}

Block Task::fold(int planes, const std::function<void(Run tile, int64_t size, Run element)>& reduce) const {
  // Folds before this one come first, each with all threads.
  for (const Term before : plan.made_with(node.operands[0])) {
    if (before->size() == 1 && plan.kept(before) != nullptr) worker_.evaluate(before, Box::whole(before->shape));
  }
  const Tiling& tiles = *plan.folded(&node);
  const int64_t count = tiles.count();
  Block reduced = buffers.fresh(Box::whole({count}), planes);
  clear(reduced);
  const int64_t together = count / 64 + 1;  // a worker reads ahead, so it takes neighbours
  std::atomic<int64_t> next = 0;
  on_threads(std::min<int64_t>(worker_.threads_, count), [&](int64_t /*thread*/) {
    Worker own(plan, inputs);
    for (int64_t first = 0; (first = next.fetch_add(together)) < count;) {
      for (int64_t index = first; index < std::min(first + together, count); ++index) {
        const Block x = own.buffers.dense(own.evaluate(node.operands[0], tiles[index]));
        reduce(x.run, x.box.volume(), reduced.run.from(index));
      }
    }
  });
  return reduced;
}

std::optional<Task> Task::link(size_t index) const {
  const size_t place = program_[place_].operands[index];
  if (program_[place].made_at == place) return std::nullopt;
  return Task(worker_, program_, place);
}

bool Task::is_streamed(size_t index) const {
  return streaming_of(stage, &node, index, box, need_of(&node, index, box)).has_value();
}

}  // namespace normcheck::formula
