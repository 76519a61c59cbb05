// log_softmax of one row, and its gradient. Cross-entropy is -weight[target] logp[target].
#pragma once

#include "reference/exact/row.h"

namespace normcheck {

template <class S>
Row<S> log_softmax(const Row<S>& x) {
  using std::log;
  const Row<S> shifted = x - x.maxCoeff();
  return shifted - log(shifted.exp().sum());
}

template <class S>
Row<S> log_softmax_gradient(const Row<S>& logp, const Row<S>& dy) {
  return dy - logp.exp() * dy.sum();
}

}  // namespace normcheck
