#include "harness/judge/bluntness.h"

#include <array>
#include <bit>

#include "reference/formats/grid.h"
#include "support/three_sums.h"

namespace normcheck {
namespace {

constexpr double kNegligible = 1.0 / 64;  // of the usual size. The tail of a GELU in bf16 lies below it

// The sum and the count of the finite elements that are not 0, and the count of those for which 0 would pass.
std::array<double, 3> sizes_of(const Expected& run) {
  const double* value = run.value.data();
  const double* error = run.error.data();
  // One loop for both cases makes judging a norm 30% slower.
  const auto with = [&](auto allowance) {
    return three_sums(run.value.size(), [=](size_t i) {
      const double size = std::abs(value[i]);
      const double counted = size < kInfinity ? size : 0;
      return std::array{counted, counted > 0 ? 1.0 : 0.0, size < error[i] + allowance(i) ? 1.0 : 0.0};
    });
  };
  return run.allowance.empty() ? with([](size_t) { return -0.0; })
                               : with([allowance = run.allowance.data()](size_t i) { return allowance[i]; });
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
  const auto [sizes, counted, admit_zero] = sizes_of(run);
  sizes_ += sizes;
  counted_ += static_cast<int64_t>(counted);
  Stretch along;
  for (size_t i = 0; admit_zero > 0 && i < run.value.size(); ++i, ++col) {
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
