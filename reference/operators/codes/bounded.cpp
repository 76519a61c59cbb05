#include "reference/operators/codes/bounded.h"

#include "support/vectorized.h"

namespace normcheck {

NORMCHECK_VECTORIZED Array rounded(const Grid& grid, Array values) {
  const Grid local = grid;  // cannot alias the values
  for (double& value : values) value = local.round(value);
  return values;
}

Bounded Bounded::exactly(Array value) {
  const Eigen::Index size = value.size();
  return {std::move(value), Array::Zero(size)};
}

Array Bounded::slack() const { return allowance.size() == 0 ? error : error + allowance; }

void Bounded::must_round(const Grid& grid) {
  const Array radius = value.isFinite().select(slack(), 0);
  const Array low = rounded(grid, value - radius);
  const Array high = rounded(grid, value + radius);
  value = (low + high) / 2;
  allowance = (high > low).select((high - low) / 2, 0);
  error.setZero();
  if (allowance.isInf().any()) status = BoundStatus::overflows;
}

}  // namespace normcheck
