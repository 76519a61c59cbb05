// log_softmax of one row, and its gradient. Cross-entropy is -weight[target] logp[target].
#pragma once

#include "reference/exact/loops.h"
#include "reference/softmax/portable.h"

namespace normcheck {

template <class S>
Row<S> log_softmax(const Row<S>& x) {
  const Row<S> shifted = evaluated(x - x.maxCoeff());
  return evaluated(shifted - logarithm(sum_of(exponentials(shifted))));
}

template <class S>
Row<S> log_softmax_gradient(const Row<S>& logp, const Row<S>& dy) {
  return evaluated(dy - exponentials(logp) * sum_of(dy));
}

}  // namespace normcheck
