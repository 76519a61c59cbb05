// log_softmax of one row, its gradient, and the soft cap that may come before it.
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

// `dlse` is the gradient of log(sum(exp(x))), where that is used too.
template <class S>
Row<S> log_softmax_gradient(const Row<S>& logp, const Row<S>& dy, double dlse = 0) {
  return evaluated(dy - exponentials(logp) * (sum_of(dy) - S(dlse)));
}

// cap tanh(x / cap). From 64 on, tanh is 1 to more digits than the exact reference has.
template <class S>
Row<S> softcapped(const Array& x, double cap) {
  const Array inside = evaluated(x.unaryExpr([=](double value) { return std::clamp(value, -64 * cap, 64 * cap); }));
  const Row<S> power = exponentials(evaluated(as<S>(inside) * (S(2) / S(cap))));
  return evaluated(S(cap) * (power - S(1)) / (power + S(1)));
}

}  // namespace normcheck
