#include "reference/operators/softmax/portable.h"

#include <numbers>

#include "reference/exact/exponential.h"
#include "reference/exact/loops.h"
#include "reference/formats/grid.h"

namespace normcheck {

Array exponentials(const Array& x) {
  return evaluated(x.unaryExpr([](double value) { return exponential(value); }));
}

// log m = 2 atanh((m - 1) / (m + 1)) of the significand m.
double logarithm(double x) {
  if (!std::isfinite(x)) return x;
  const double significand = x / binade(x);
  const double s = (significand - 1) / (significand + 1);
  double series = 0;
  for (int power = 35; power > 0; power -= 2) series = 1.0 / power + series * s * s;
  return std::ilogb(x) * std::numbers::ln2 + 2 * s * series;
}

}  // namespace normcheck
