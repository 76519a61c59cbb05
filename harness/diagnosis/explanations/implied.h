#pragma once

#include "harness/diagnosis/explanations/hypothesis.h"

namespace normcheck {

// A row that is being normalized, with its true statistics.
struct Moments {
  const CallTensors& call;
  int64_t row;
  std::span<const double> x;
  double n;
  bool centred;
  double eps;
  double mean;
  double variance;
  double rstd;

  [[nodiscard]] double rstd_of(double other_variance) const { return 1 / std::sqrt(other_variance + eps); }
};

struct RowStatistics {
  double mean;
  double rstd;
  double mean_doubt = 0;
  double rstd_doubt = 0;  // relative
};

Hypothesis with_statistics(const std::function<RowStatistics(const Moments&)>& statistics);

// Those that the kernel has used, as its output shows them, or else by least squares from y. They are the true ones
// where it shows nothing, and NaN where it is not finite.
RowStatistics implied_statistics(const Moments& moments);

}  // namespace normcheck
