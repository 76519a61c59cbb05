#include "reference/operators/softmax/portable.h"

#include <numbers>

#include "reference/exact/loops.h"
#include "reference/formats/grid.h"

namespace normcheck {
namespace {

// 2^k times the Taylor series of what is left, with no branch and in short chains, so that it vectorizes well.
double exponential(double x) {
  constexpr double kRounder = 0x1.8p52;
  // NOLINTNEXTLINE(modernize-use-std-numbers)
  constexpr double kLn2High = 0x1.62E42FEEp-1;  // short, so that k times it is exact
  constexpr double kLn2Low = 0x1.A39EF35793C76p-33;
  const double shifted = x * std::numbers::log2e + kRounder;  // its low bits are k
  const double k = shifted - kRounder;
  const double r = (x - k * kLn2High) - k * kLn2Low;
  const double r2 = r * r;
  const double r4 = r2 * r2;
  const auto four_terms = [&](double n, double factorial) {
    return (1 / factorial + r * (1 / (factorial * (n + 1)))) +
           r2 * (1 / (factorial * (n + 1) * (n + 2)) + r * (1 / (factorial * (n + 1) * (n + 2) * (n + 3))));
  };
  const double series = 1 + r * (four_terms(1, 1) + r4 * (four_terms(5, 120) + r4 * four_terms(9, 362880)));
  const double power = series * std::bit_cast<double>((std::bit_cast<uint64_t>(shifted) + 1023) << 52);
  const double capped = x > 709 ? kInfinity : power;
  return x < -700 ? 0 : capped;
}

}  // namespace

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
