// LayerNorm and RMSNorm of one row, and their gradient. RMSNorm is the form that is not centred.
#pragma once

#include "reference/exact/row.h"

namespace normcheck {

template <class S>
struct Normalized {
  S mean;
  S variance;
  S rstd;
  Row<S> xhat;
};

template <class S>
Normalized<S> normalize(const Row<S>& x, const S& eps, bool centred) {
  using std::sqrt;
  const S mean = centred ? x.mean() : S(0);
  const S variance = (x - mean).square().mean();
  const S rstd = S(1) / sqrt(variance + eps);
  return {mean, variance, rstd, (x - mean) * rstd};
}

// The gain is gamma, or 1 + gamma where that is zero-centred.
template <class S>
Row<S> affine(const Row<S>& xhat, const Row<S>& gain, const Row<S>& beta) {
  return xhat * gain + beta;
}

// dx, from g = dy gain. dgamma and dbeta are the sums over the rows of dy xhat and of dy.
template <class S>
Row<S> norm_gradient(const Normalized<S>& row, const Row<S>& g, bool centred) {
  const S c1 = centred ? g.mean() : S(0);
  const S c2 = (g * row.xhat).mean();
  return row.rstd * (g - c1 - row.xhat * c2);
}

inline const Normalized<double>& in_double(const Normalized<double>& row) { return row; }

inline Normalized<double> in_double(const Normalized<Exact>& row) {
  return {double(row.mean), double(row.variance), double(row.rstd), as<double>(row.xhat)};
}

}  // namespace normcheck
