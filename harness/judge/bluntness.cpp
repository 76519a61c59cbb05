#include "harness/judge/bluntness.h"

#include <array>
#include <bit>
#include <numeric>

#include "reference/formats/grid.h"
#include "support/vectorized.h"

namespace normcheck {
namespace {

constexpr size_t kLanes = 16;
constexpr double kNegligible = 1.0 / 64;  // of the usual size. The tail of a GELU in bf16 lies below it

struct Sizes {
  double sum = 0;
  int64_t counted = 0;
  int64_t admit_zero = 0;
};

NORMCHECK_VECTORIZED Sizes sizes_of(const Expected& run) {
  const double* value = run.value.data();
  const double* error = run.error.data();
  const double* allowance = run.allowance.empty() ? error : run.allowance.data();
  const double allows = run.allowance.empty() ? 0 : 1;
  const size_t count = run.value.size();
  const auto counted = [=](size_t i) { return std::abs(value[i]) < kInfinity ? std::abs(value[i]) : 0; };
  Sizes sizes;
  for (size_t i = 0; i < count; ++i) {
    sizes.counted += counted(i) > 0 ? 1 : 0;
    sizes.admit_zero += std::abs(value[i]) < error[i] + allows * allowance[i] ? 1 : 0;
  }
  std::array<double, kLanes> sums{};
  const size_t whole = count / kLanes * kLanes;
  for (size_t start = 0; start < whole; start += kLanes) {
#pragma GCC unroll 16
    for (size_t lane = 0; lane < kLanes; ++lane) sums[lane] += counted(start + lane);
  }
  for (size_t i = whole; i < count; ++i) sums[i - whole] += counted(i);
  sizes.sum = std::reduce(sums.begin(), sums.end());
  return sizes;
}

// To three bits, so that there are few of them.
float coarse(double size) {
  return std::bit_cast<float>(std::bit_cast<uint32_t>(static_cast<float>(std::min(size, 1e38))) & 0xFFE0'0000);
}

}  // namespace

void Bluntness::Stretch::add(int64_t place, double size, double bound) {
  if (place / kStretch != index) *this = {place / kStretch, 0, 0, bound};
  ++count;
  sizes += size;
  least_bound = std::min(least_bound, bound);
}

double Bluntness::Stretch::reach() const {
  return count < kStretch ? 0 : std::max(sizes / kStretch / kNegligible, least_bound);
}

void Bluntness::add(int64_t row, int64_t col, const Expected& run) {
  const Sizes sizes = sizes_of(run);
  sizes_ += sizes.sum;
  counted_ += sizes.counted;
  Stretch along;
  for (size_t i = 0; sizes.admit_zero > 0 && i < run.value.size(); ++i, ++col) {
    const double size = std::abs(run.value[i]);
    const double bound = run.error[i] + (run.allowance.empty() ? 0 : run.allowance[i]);
    if (!(size < bound) || coarse(bound) == 0) continue;
    along.add(col, size, bound);
    if (has_columns_ && std::ssize(columns_) <= col) columns_.resize(col + 1);
    if (has_columns_) columns_[col].add(row, size, bound);
    const double reach = std::max(along.reach(), has_columns_ ? columns_[col].reach() : 0);
    ++by_reach_[coarse(std::max(bound, reach))];
    of_stretches_ = std::max<double>(of_stretches_, coarse(reach));
  }
}

void Bluntness::append(const Bluntness& other) {
  sizes_ += other.sizes_;
  counted_ += other.counted_;
  for (const auto& [reach, count] : other.by_reach_) by_reach_[reach] += count;
  of_stretches_ = std::max(of_stretches_, other.of_stretches_);
}

double Bluntness::usual_size() const { return counted_ == 0 ? kInfinity : sizes_ / static_cast<double>(counted_); }

int64_t Bluntness::blunt_elements() const {
  int64_t blunt = 0;
  for (const auto& [reach, count] : by_reach_) blunt += reach >= usual_size() ? count : 0;
  return blunt;
}

}  // namespace normcheck
