#include "harness/judge/sieve.h"

#include "support/vectorized.h"

namespace normcheck {
namespace {

template <class Allowance>
bool sift(Grid grid, const double* got, const Expected& expected, Allowance allowance, Records records) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  constexpr uint64_t kSignAndExponent = uint64_t{0xFFF} << 52;
  const auto bits = [](double number) { return std::bit_cast<uint64_t>(number); };
  const auto mask = [](bool holds) { return holds ? ~uint64_t{0} : 0; };
  uint64_t all = ~uint64_t{0};
  for (size_t i = 0; i < expected.value.size(); ++i) {
    const double value = expected.value[i];
    const double apart = std::abs(got[i] - value);
    // The smaller of the two has the least spacing between them. If their signs differ, `inner` is negative.
    const double inner = std::min(std::abs(got[i]), std::bit_cast<double>(bits(value) ^ (bits(got[i]) & kSign)));
    const double ulp = std::max(std::bit_cast<double>(bits(inner) & kSignAndExponent) * grid.epsilon, grid.least);
    const double reach = allowance(records.score * expected.error[i] + (0.5 - 0x1p-30) * ulp, i);
    all &=
        mask(apart <= reach) & mask(reach < kInfinity) & mask(apart <= std::min(records.ulps * ulp, records.distance));
  }
  return all != 0;
}

}  // namespace

NORMCHECK_VECTORIZED bool is_unremarkable(Grid grid, const double* got, const Expected& expected, Records records) {
  if (expected.allowance.empty()) return sift(grid, got, expected, [](double reach, size_t) { return reach; }, records);
  return sift(grid, got, expected, [&](double reach, size_t i) { return reach + expected.allowance[i]; }, records);
}

}  // namespace normcheck
