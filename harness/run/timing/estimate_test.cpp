#include "harness/run/timing/estimate.h"

#include <gtest/gtest.h>

#include <numeric>

#include "harness/run/timing/copy.h"

namespace normcheck {
namespace {

TEST(Estimate, TakesTheRanksOfTheBinomialTable) {
  for (const auto& [n, low, high] : {std::tuple(1, 1, 1), {6, 1, 6}, {9, 2, 8}, {20, 6, 15}}) {
    std::vector<double> samples(n);
    std::iota(samples.rbegin(), samples.rend(), 1);
    const Estimate found = estimate(samples);
    EXPECT_EQ(std::tuple(found.median, found.low, found.high), std::tuple((n + 1) / 2.0, low, high));
  }
}

TEST(PlainCopy, MovesEachTensorOnce) {
  EXPECT_EQ(bytes_moved(Case::parse("layer_norm/bf16/10x100")), 2 * 2000 + 2 * 200 + 2 * 40);
}

}  // namespace
}  // namespace normcheck
