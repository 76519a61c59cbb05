#include "reference/bound/row_sums.h"

#include <numbers>

#include "reference/formats/format.h"

namespace normcheck {
namespace {

// Adding t to a sum errs by a sawtooth in t / ulp. Its first harmonics tell how far those errors line up: they come to
// about the root of the count for scattered terms, and exceed the count for equal ones.
double alignment(const Eigen::Ref<const Array>& in_ulps) {
  constexpr double kRounder = 0x1.8p52;
  constexpr int kHarmonics = 4;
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

}  // namespace

RowSums::RowSums(const Contract& contract, int64_t n, int64_t row) : worst(row_sum_error(contract, n)) {
  sharp_ = row * n < kSharpElements && worst > 8 * std::sqrt(n) * u;  // else it cannot gain
}

double RowSums::sharpened(const Array& terms, double largest_sum) const {
  constexpr int kParts = 4;
  if (!std::isfinite(largest_sum)) return worst;
  const Array in_ulps = terms / format("f32").grid().ulp(largest_sum);
  const Eigen::Index n = terms.size();
  double count = 3 * std::sqrt(n);  // roundings that are independent
  for (int part = 0; part < kParts; ++part) {
    count += alignment(in_ulps.segment(n * part / kParts, n * (part + 1) / kParts - n * part / kParts));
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
