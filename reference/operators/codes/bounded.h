#pragma once

#include "reference/description/reference.h"
#include "reference/description/rounding.h"
#include "reference/exact/loops.h"

namespace normcheck {

// A row of values with their bounds, on its way through an operator. See Expected for the parts.
struct Bounded {
  static Bounded exactly(Array value);

  [[nodiscard]] Expected expected() const { return {span_of(value), span_of(error), span_of(allowance), status}; }
  // Error and allowance together.
  [[nodiscard]] Array slack() const;
  // The kernel stores the values on `grid`. Where only one stored value is possible, the bound falls to nothing.
  void must_round(const Grid& grid);

  Array value;
  Array error;
  Array allowance;
  BoundStatus status = BoundStatus::decided;
};

// The same for one value.
struct BoundedScalar {
  [[nodiscard]] Expected expected() const { return {{&value, 1}, {&error, 1}, {&allowance, 1}, status}; }

  double value = 0;
  double error = 0;
  double allowance = 0;
  BoundStatus status = BoundStatus::decided;
};

Array rounded(const Grid& grid, Array values);

}  // namespace normcheck
