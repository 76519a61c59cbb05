// Makes boxes of nodes on one thread.
#pragma once

#include <unordered_map>

#include "reference/description/tensor.h"
#include "reference/execute/needs.h"
#include "reference/execute/program.h"

namespace normcheck::formula {

// The inputs of the next tile, which memory is asked for bit by bit while this one is computed.
class ReadAhead {
 public:
  void add(std::span<const std::byte> bytes) {
    if (bytes.size() >= kStep) waiting_[count_++ % waiting_.size()] = bytes;
  }

  // GCC would drop a call, as having no effect.
  [[gnu::always_inline]] void step() {
    for (std::span<const std::byte>& bytes : waiting_) {
      if (bytes.size() < kStep) continue;
      for (size_t line = 0; line < kStep; line += 64) __builtin_prefetch(&bytes[line], 0, 2);
      bytes = bytes.subspan(kStep);
    }
  }

 private:
  static constexpr size_t kStep = 1024;

  std::array<std::span<const std::byte>, 4> waiting_;
  size_t count_ = 0;
};

class Worker {
 public:
  // Both must outlive it. With more than one thread, it gets help where a box needs much of a tensor.
  Worker(const Plan& plan, Inputs& inputs, int threads = 1) : plan(plan), inputs(inputs), threads_(threads) {}

  Block evaluate(Term node, const Box& box);

  const Plan& plan;
  Inputs& inputs;
  Buffers buffers;
  ReadAhead read_ahead;

 private:
  friend class Task;

  Block run(Term root, const Box& box);
  void make_kept(Term node, std::span<const int64_t> tiles, bool waits);
  Block from_kept(Term node, const Box& box);

  int threads_;
  int depth_ = 0;  // of kept nodes that wait for others
  std::unordered_map<Term, TileProgram> programs_;
};

// One box of one node.
class Task {
 public:
  Task(Worker& worker, const TileProgram& program, size_t place);

  // A box of an operand. It is made now, unless it lies within what came with the tile.
  [[nodiscard]] Block operand(size_t index, const Box& part) const;
  [[nodiscard]] Block operand(size_t index) const { return operand(index, need_of(&node, index, box)); }
  [[nodiscard]] bool is_streamed(size_t index) const;
  // The operand's own task, if it is a link. It then has no block.
  [[nodiscard]] std::optional<Task> link(size_t index) const;
  // For a node that the plan folds: one element for each tile of its operand. They start as 0, and all threads reduce.
  [[nodiscard]] Block fold(int planes, const std::function<void(Run tile, int64_t size, Run element)>& reduce) const;

  [[nodiscard]] Block fresh(bool has_errors) const { return buffers.fresh(box, has_errors ? plan.planes : 1); }
  [[nodiscard]] Site site() const { return {node, plan.facts, plan.contract}; }
  // Tells the elements of a part of the node from its others, for their noise.
  [[nodiscard]] uint64_t place_of(const Box& part) const { return element_at(part.start, node.shape) * 0x9E37'79B1; }

  const Node& node;
  const Box& box;
  const Plan& plan;
  const Stage stage;
  Buffers& buffers;
  Inputs& inputs;
  ReadAhead& read_ahead;

 private:
  Worker& worker_;
  const TileProgram& program_;
  size_t place_;
};

// moves.cpp
Block read_input(const Task& task);
Block read_constant(const Task& task);
Block reshape_block(const Task& task);
Block view_block(const Task& task);
Block join_blocks(const Task& task);
Block gather_block(const Task& task);
// The place that an index names, which counts from the end if it is negative. -1 if it is out of range.
inline double from_start(double index, double length) {
  index += index < 0 ? length : 0;
  return index >= 0 && index < length ? index : -1;
}
// scatters.cpp
Block place_block(const Task& task);
Block patch_block(const Task& task);
Block scatter_block(const Task& task);
// function.cpp
Block apply_function(const Task& task);
// reductions.cpp
Block add_up(const Task& task);
Block go_along_lines(const Task& task);
// product.cpp
Block multiply_blocks(const Task& task);

}  // namespace normcheck::formula
