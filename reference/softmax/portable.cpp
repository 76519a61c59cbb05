#include "reference/softmax/portable.h"

#include <numbers>

#include "reference/formats/grid.h"

namespace normcheck {
namespace {

// For x <= 0: 2^k times the Taylor series of what is left.
double portable_exp(double x) {
  if (!(x > -700)) return std::isnan(x) ? x : 0;
  const int k = static_cast<int>(x * std::numbers::log2e - 0.5);
  const double rest = x - k * std::numbers::ln2;
  double series = 1;
#pragma GCC unroll 12
  for (int term = 12; term > 0; --term) series = 1 + series * (rest * (1.0 / term));
  return series * std::bit_cast<double>(static_cast<uint64_t>(1023 + k) << 52);
}

// For x >= 1: log m = 2 atanh((m - 1) / (m + 1)) of the significand m.
double portable_log(double x) {
  if (std::isnan(x)) return x;
  const double significand = x / binade(x);
  const double s = (significand - 1) / (significand + 1);
  double series = 0;
  for (int power = 35; power > 0; power -= 2) series = 1.0 / power + series * s * s;
  return std::ilogb(x) * std::numbers::ln2 + 2 * s * series;
}

}  // namespace

void portable_log_softmax(std::span<const double> x, std::span<double> logp) {
  double max = -kInfinity;
  for (const double value : x) max = std::max(max, value);
  double sum = 0;
  for (const double value : x) sum += portable_exp(value - max);
  const double log_sum = portable_log(sum);
  for (size_t i = 0; i < x.size(); ++i) logp[i] = (x[i] - max) - log_sum;
}

}  // namespace normcheck
