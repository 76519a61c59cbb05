#include "harness/judge/sieve.h"

#include "support/vectorized.h"

namespace normcheck {
namespace {

// `expect` gives an element's value, and how far from it the score's record reaches.
template <class Expect>
bool sift(Grid grid, std::span<const double> got, Expect expect, Records records) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  constexpr uint64_t kSignAndExponent = uint64_t{0xFFF} << 52;
  const auto bits = [](double number) { return std::bit_cast<uint64_t>(number); };
  const auto mask = [](bool holds) { return holds ? ~uint64_t{0} : 0; };
  uint64_t all = ~uint64_t{0};
  for (size_t i = 0; i < got.size(); ++i) {
    const auto [value, slack] = expect(i);
    const double apart = std::abs(got[i] - value);
    // The smaller of the two has the least spacing between them. If their signs differ, `inner` is negative.
    const double inner = std::min(std::abs(got[i]), std::bit_cast<double>(bits(value) ^ (bits(got[i]) & kSign)));
    const double ulp = std::max(std::bit_cast<double>(bits(inner) & kSignAndExponent) * grid.epsilon, grid.least);
    const double reach = slack + (0.5 - 0x1p-30) * ulp;
    all &=
        mask(apart <= reach) & mask(reach < kInfinity) & mask(apart <= std::min(records.ulps * ulp, records.distance));
  }
  return all != 0;
}

}  // namespace

NORMCHECK_VECTORIZED bool is_unremarkable(Grid grid, const double* got, const Expected& expected, Records records) {
  const auto plain = [&](size_t i) { return std::pair(expected.value[i], records.score * expected.error[i]); };
  const auto allowing = [&](size_t i) { return std::pair(expected.value[i], plain(i).second + expected.allowance[i]); };
  const std::span all(got, expected.value.size());
  return expected.allowance.empty() ? sift(grid, all, plain, records) : sift(grid, all, allowing, records);
}

}  // namespace normcheck
