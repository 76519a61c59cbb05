// Values and bounds of a graph's nodes. Where rows do not depend on each other it takes a few at a time, so that
// memory stays flat.
#pragma once

#include <memory>

#include "reference/formula/primitives/value.h"

namespace normcheck::formula {

using SharedValue = std::shared_ptr<const Value>;

// Whether each of so many equal blocks of the targets needs no other block of any input that has them.
bool is_blockwise(const Terms& targets, int64_t blocks);
// About how many operations it takes to bound the targets.
double work_for(const Terms& targets);

class Evaluator {
 public:
  // Of the ways to cut the rows into blocks, it takes the one that needs the least memory.
  Evaluator(const Terms& targets, const Shape& block_counts, const Contract& contract, Inputs& inputs, bool is_exact);

  // Stretches of the targets that hold this one of their `rows` rows.
  std::vector<SharedValue> around_row(const Terms& targets, int64_t row, int64_t rows);
  SharedValue whole(Term node);

 private:
  [[nodiscard]] std::optional<LocalOperands> split(Term node) const;
  // The nodes that go block by block with the targets.
  [[nodiscard]] Terms streamed_with(const Terms& targets) const;
  [[nodiscard]] double memory_for(const Terms& targets) const;
  std::vector<SharedValue> blocks_of(const Terms& targets, int64_t first, int64_t end);
  SharedValue collected(Term node);
  SharedValue evaluate(Term node, const std::vector<SharedValue>& operands, int64_t start, Index size);

  const Contract& contract_;
  Inputs& inputs_;
  bool is_exact_;
  Terms targets_;
  Terms nodes_;
  std::vector<bool> is_tightened_;
  std::vector<bool> is_sampled_;
  int64_t blocks_ = 1;
  int64_t blocks_at_once_ = 1;
  std::vector<SharedValue> wholes_;
  int64_t current_ = -1;  // the first block of those in `stretches_`
  std::vector<SharedValue> stretches_;
};

}  // namespace normcheck::formula
