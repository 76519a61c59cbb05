// LayerNorm and RMSNorm of one row, and their gradient. RMSNorm is the form that is not centred.
#pragma once

#include "reference/exact/loops.h"

namespace normcheck {

template <class S>
struct Normalized {
  S mean;
  S variance;
  S rstd;
  Row<S> xhat;
};

// All but xhat.
template <class S>
Normalized<S> statistics_of(const Row<S>& x, const S& eps, bool centred) {
  using std::sqrt;
  const S mean = centred ? mean_of(x) : S(0);
  const S variance = mean_of((x - mean).square());
  return {mean, variance, S(1) / sqrt(variance + eps)};
}

template <class S>
Normalized<S> normalize(const Row<S>& x, const S& eps, bool centred) {
  Normalized<S> row = statistics_of(x, eps, centred);
  row.xhat = evaluated((x - row.mean) * row.rstd);
  return row;
}

// The gain is gamma, or 1 + gamma where that is zero-centred.
template <class S>
Row<S> affine(const Row<S>& xhat, const Row<S>& gain, const Row<S>& beta) {
  return evaluated(xhat * gain + beta);
}

// dx, from g = dy gain. dgamma and dbeta are the sums over the rows of dy xhat and of dy.
template <class S>
Row<S> norm_gradient(const Normalized<S>& row, const Row<S>& g, bool centred) {
  const S c1 = centred ? mean_of(g) : S(0);
  const S c2 = mean_of(g * row.xhat);
  return evaluated(row.rstd * (g - c1 - row.xhat * c2));
}

inline const Normalized<double>& in_double(const Normalized<double>& row) { return row; }

inline Normalized<double> in_double(const Normalized<Exact>& row) {
  return {double(row.mean), double(row.variance), double(row.rstd), as<double>(row.xhat)};
}

}  // namespace normcheck
