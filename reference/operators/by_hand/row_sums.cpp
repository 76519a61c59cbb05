#include "reference/operators/by_hand/row_sums.h"

#include <array>
#include <numbers>
#include <numeric>
#include <utility>

#include "reference/formats/format.h"
#include "support/vectorized.h"

namespace normcheck {
namespace {

constexpr double kRounder = 0x1.8p52;
constexpr int kHarmonics = 4;

// Adding t to a sum errs by a sawtooth in t / ulp. Its first harmonics tell how far those errors line up: they come to
// about the root of the count for scattered terms, and exceed the count for equal ones.
[[gnu::flatten]] double alignment(const Eigen::Ref<const Array>& in_ulps) {
  const Eigen::ArrayXf angle = (2 * std::numbers::pi * (in_ulps - ((in_ulps + kRounder) - kRounder))).cast<float>();
  const Eigen::ArrayXf cosine = (angle == 0).select(0, angle.cos());  // a whole number of ulps adds exactly
  const Eigen::ArrayXf sine = angle.sin();
  Eigen::ArrayXf real = cosine;
  Eigen::ArrayXf imaginary = sine;
  double total = 0;
  for (int harmonic = 1;; ++harmonic) {
    total += std::hypot(real.sum(), imaginary.sum()) / static_cast<float>(harmonic);
    if (harmonic == kHarmonics) return total;
    const Eigen::ArrayXf next = real * cosine - imaginary * sine;
    imaginary = real * sine + imaginary * cosine;
    real = next;
  }
}

// A little less than that, in a fifth of the time. It takes half of each angle through Taylor series.
NORMCHECK_VECTORIZED double least_alignment(const Eigen::Ref<const Array>& in_ulps) {
  constexpr Eigen::Index kLanes = 64;
  constexpr double kMostOff = 2e-3;  // for one term, in all the harmonics and their sums
  std::array<std::array<float, kLanes>, size_t{2} * kHarmonics> sums{};
  const double* terms = in_ulps.data();
  for (Eigen::Index start = 0; start < in_ulps.size(); start += kLanes) {
    for (Eigen::Index i = 0, count = std::min(kLanes, in_ulps.size() - start); i < count; ++i) {
      const auto half =
          static_cast<float>(std::numbers::pi * (terms[start + i] - ((terms[start + i] + kRounder) - kRounder)));
      const float q = half * half;
      const float s = half * (1 + q * (-1.F / 6 + q * (1.F / 120 + q * (-1.F / 5040 + q * (1.F / 362880)))));
      const float sine = 2 * s * (1 + q * (-0.5F + q * (1.F / 24 + q * (-1.F / 720 + q * (1.F / 40320)))));
      const float cosine = half == 0 ? 0 : 1 - 2 * s * s;
      float real = cosine;
      float imaginary = sine;
#pragma GCC unroll 4
      for (size_t harmonic = 0; harmonic < kHarmonics; ++harmonic) {
        sums[2 * harmonic][i] += real;
        sums[2 * harmonic + 1][i] += imaginary;
        imaginary = std::exchange(real, real * cosine - imaginary * sine) * sine + imaginary * cosine;
      }
    }
  }
  double total = -kMostOff * static_cast<double>(in_ulps.size());
  const auto sum = [&](size_t index) { return std::reduce(sums[index].begin(), sums[index].end()); };
  for (size_t harmonic = 0; harmonic < kHarmonics; ++harmonic)
    total += std::hypot(sum(2 * harmonic), sum(2 * harmonic + 1)) / static_cast<double>(harmonic + 1);
  return total > 0 ? total : 0;
}

}  // namespace

RowSums::RowSums(const Contract& contract, int64_t n, int64_t row, bool may_fall_short)
    : worst(row_sum_error(contract, n)), may_fall_short_(may_fall_short) {
  sharp_ = row * n < kSharpElements && worst > 8 * std::sqrt(n) * u;  // else it cannot gain
}

double RowSums::sharpened(const Array& terms, double largest_sum) const {
  constexpr int kParts = 4;
  if (!std::isfinite(largest_sum)) return worst;
  const Array in_ulps = terms * (1 / format("f32").grid().ulp(largest_sum));  // exact, for a power of two
  const Eigen::Index n = terms.size();
  double count = 3 * std::sqrt(n);  // roundings that are independent
  for (int part = 0; part < kParts; ++part) {
    const auto terms_of_part = in_ulps.segment(n * part / kParts, n * (part + 1) / kParts - n * part / kParts);
    count += may_fall_short_ ? least_alignment(terms_of_part) : alignment(terms_of_part);
  }
  return std::min(worst, count * u);
}

double RowSums::of_running_mean(const Array& x) const {
  if (!sharp_) return worst;
  Array steps(x.size());
  double mean = 0;
  for (Eigen::Index i = 0; i < x.size(); ++i) mean += steps[i] = (x[i] - mean) / static_cast<double>(i + 1);
  return sharpened(steps, x.abs().mean());
}

}  // namespace normcheck
