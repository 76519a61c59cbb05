// log_softmax of one row, and its gradient. Cross-entropy is -weight[target] logp[target].
#pragma once

#include "reference/exact/loops.h"
#include "reference/formats/grid.h"
#include "reference/operators/softmax/portable.h"

namespace normcheck {

template <class S>
Row<S> log_softmax(const Row<S>& x) {
  const Row<S> shifted = evaluated(x - x.maxCoeff());
  return evaluated(shifted - logarithm(sum_of(exponentials(shifted))));
}

// Beside a +inf every other class has the probability 0. Taking off the maximum makes all of such a row NaN, but
// x - logsumexp(x) finds that limit, and its gradient is finite there.
template <class S>
Row<S> log_softmax_limit(const Array& x) {
  if (x.hasNaN() || !(x == kInfinity).any()) return log_softmax<S>(as<S>(x));
  return as<S>(Array(x - kInfinity));
}

template <class S>
Row<S> log_softmax_gradient(const Row<S>& logp, const Row<S>& dy) {
  return evaluated(dy - exponentials(logp) * sum_of(dy));
}

}  // namespace normcheck
