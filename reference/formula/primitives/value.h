// What is known of a stretch of a node's elements. docs/formula-bounds.md explains the method.
#pragma once

#include "reference/bound/rounding.h"
#include "reference/description/tensor.h"
#include "reference/exact/loops.h"
#include "reference/formula/primitives/primitive.h"

namespace normcheck::formula {

using Index = Eigen::Index;

inline constexpr int kSamples = 32;

struct Value {
  [[nodiscard]] Index size() const { return value.size(); }
  [[nodiscard]] bool has_error() const { return error.size() != 0; }
  // The most that the magnitudes can be.
  [[nodiscard]] Array sizes() const;
  // Of the samples.
  [[nodiscard]] Array root_mean_square() const;

  Array value;
  Array error;  // how far a sound kernel can be off; NaN where anything may come out. Empty if it cannot be off
  std::vector<Array> deviations;  // samples of how far it is off, to first order. Empty unless they are asked for
  Row<Exact> exact;               // empty unless it is asked for
  int64_t start = 0;              // of the stretch, among the node's elements
};

// One node to be evaluated on a stretch of its elements.
struct Evaluation {
  [[nodiscard]] const Value& operand(size_t index) const { return *operands[index]; }

  // Adds what the node itself may lose. Its samples follow `keys`, so that equal values err alike, as they really do.
  void add_own_error(Value& result, const Array& own, const Array& keys) const;
  // Adds the rounding to the type that the node may be stored in.
  void add_rounding(Value& result) const;

  const Node& node;
  std::vector<const Value*> operands;
  int64_t start;
  Index size;
  const Contract& contract;
  Inputs& inputs;
  bool is_sampled;
  bool is_exact;  // the exact values are asked for
};

template <class Element>
NORMCHECK_VECTORIZED void tabulate_into(double* __restrict values, Index size, Element element) {
  for (Index i = 0; i < size; ++i) values[i] = element(i);
}

// The array of element(0), element(1), ...
template <class Element>
Array tabulated(Index size, Element element) {
  Array values(size);
  tabulate_into(values.data(), size, element);
  return values;
}

// Takes all parts of a value through a map that is linear, with no negative coefficient.
template <class Map>
Value mapped(const Value& x, Map map) {
  Value y{map(x.value)};
  if (x.has_error()) y.error = map(x.error);
  for (const Array& deviation : x.deviations) y.deviations.push_back(map(deviation));
  if (x.exact.size() != 0) y.exact = map(x.exact);
  return y;
}

// What f32 additions may lose on `counts` terms that are not zero, whose magnitudes add up to `sizes`. A term passes
// through at most `depth` of them.
Array summing_error(const Array& sums, const Array& sizes, const Array& counts, double depth);
// The same for sums that `map` takes of the values of x.
Array summing_error(const Value& x, const Array& sums, const std::function<Array(const Array&)>& map, double depth);

// Where the samples show that errors cancel, lowers the bound to what they show.
void tighten_by_samples(Value& value);

}  // namespace normcheck::formula
