#include "harness/results/history/levels.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace normcheck {
namespace {

template <class Truth>
std::vector<Move> moves_in(int seed, Truth truth) {
  std::mt19937 bits(seed);
  std::normal_distribution<double> noise(0, 0.02);
  std::vector<double> values(30);
  for (int night = 0; double& value : values) value = truth(night++) + noise(bits);
  return find_levels(values, std::max(noise_in(values), 0.01), std::log(1.1), std::log(1.1)).moves;
}

TEST(Levels, NoiseAloneMovesNothing) {
  for (int seed = 0; seed < 1000; ++seed) EXPECT_TRUE(moves_in(seed, [](int) { return 7.0; }).empty()) << seed;
}

TEST(Levels, AStepIsFoundOnItsNight) {
  for (int seed = 0; seed < 290; ++seed) {
    const int first = 1 + seed % 29;
    const std::vector<Move> moves = moves_in(seed, [&](int night) { return night >= first ? 0.3 : 0; });
    ASSERT_EQ(moves.size(), 1) << seed;
    EXPECT_EQ(moves[0].to, first);
    EXPECT_NEAR(moves[0].size, 0.3, 0.08);
  }
}

TEST(Levels, OnePercentANightIsADrift) {
  int found = 0;
  for (int seed = 0; seed < 200; ++seed) {
    const std::vector<Move> moves = moves_in(seed, [](int night) { return 0.01 * night; });
    found += moves.size() == 1 && moves[0].to - moves[0].from > 20 && std::abs(moves[0].size - 0.29) < 0.07 ? 1 : 0;
  }
  EXPECT_GE(found, 190);
}

}  // namespace
}  // namespace normcheck
