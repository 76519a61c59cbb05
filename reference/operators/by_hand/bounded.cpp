#include "reference/operators/by_hand/bounded.h"

#include "support/vectorized.h"

namespace normcheck {

NORMCHECK_VECTORIZED Array rounded(const Grid& grid, Array values) {
  const Grid local = grid;  // cannot alias the values
  for (double& value : values) value = local.round(value);
  return values;
}

Array reach(const Grid& grid, const Array& values, const Array& errors) {
  return evaluated(values.binaryExpr(errors, [grid](double value, double error) {
    return std::max(grid.round(value + error) - value, value - grid.round(value - error));
  }));
}

Bounded Bounded::exactly(Array value) {
  const Eigen::Index size = value.size();
  return {std::move(value), Array::Zero(size)};
}

Bounded Bounded::incoming(Array value) {
  Bounded given = exactly(std::move(value));
  if (!std::isfinite(sum_of(given.value))) given.status = BoundStatus::tainted;
  return given;
}

Array Bounded::slack() const { return allowance.size() == 0 ? error : error + allowance; }

void Bounded::allow(Array more) {
  allowance = allowance.size() == 0 ? std::move(more) : evaluated(allowance.max(more));
}

void Bounded::may_round(const Grid& grid) { allow(reach(grid, value, slack())); }

void Bounded::may_pass_through(const Grid& grid) {
  may_round(grid);
  if (status == BoundStatus::decided && allowance.isInf().any()) status = BoundStatus::overflows;
}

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
