#pragma once

#include "reference/description/rounding.h"
#include "reference/exact/row.h"

namespace normcheck {

// A sum along a row errs by at most K u times the sum of its terms' magnitudes. These give K u.
class RowSums {
 public:
  // The sharper bound costs more than all the rest, so only the first rows of a large case get it.
  static constexpr int64_t kSharpElements = 1 << 17;

  // With `may_fall_short` the sharper bound comes faster, and may be a few percent too small.
  RowSums(const Contract& contract, int64_t n, int64_t row, bool may_fall_short = false);

  template <class Terms>
  [[nodiscard]] double of(const Terms& terms) const {
    return sharp_ ? sharpened(terms) : worst;
  }
  // For the running mean of x, whose additions are its steps.
  [[nodiscard]] double of_running_mean(const Array& x) const;

  const double worst;  // K is the depth

 private:
  [[nodiscard]] double sharpened(const Array& terms) const { return sharpened(terms, terms.abs().sum()); }
  [[nodiscard]] double sharpened(const Array& terms, double largest_sum) const;

  bool may_fall_short_;
  bool sharp_;
};

}  // namespace normcheck
