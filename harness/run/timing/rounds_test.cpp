#include "harness/run/timing/rounds.h"

#include <gtest/gtest.h>

#include "support/lists.h"

namespace normcheck {
namespace {

std::vector<Round> rounds_at(size_t count, double nanoseconds, double gauge) {
  return {count, Round{{.nanoseconds = nanoseconds, .gauge = {gauge}}, {.nanoseconds = 10, .gauge = {gauge}}}};
}

TEST(Rounds, SixOnAFreeCoreOutweighManyOnASharedOne) {
  const Figures figures = figures_of(rounds_at(21, 160, 1.8) + rounds_at(6, 100, 1.05), 1);
  EXPECT_EQ(std::tuple(figures.nanoseconds.high, figures.vs_copy.high, figures.gauge), std::tuple(100, 10, 1.05));
  EXPECT_FALSE(figures.is_core_shared);
  EXPECT_EQ(figures.note, "");
}

TEST(Rounds, ThatAgreeOnASharedCoreStillAskForMore) {
  const Figures figures = figures_of(rounds_at(21, 160, 1.8) + rounds_at(5, 100, 1.05), 1);
  EXPECT_EQ(std::tuple(figures.nanoseconds.low, figures.gauge), std::tuple(160, 1.8));
  EXPECT_TRUE(figures.is_core_shared);
  EXPECT_EQ(figures.note, "the core was shared, so it may be faster");
}

TEST(Rounds, WithoutAGaugeAllCount) {
  const Figures figures = figures_of(rounds_at(6, 100, kNoFigure) + rounds_at(7, 160, kNoFigure), kNoFigure);
  EXPECT_EQ(figures.nanoseconds.median, 160);
  EXPECT_TRUE(std::isnan(figures.gauge));
  EXPECT_FALSE(figures.is_core_shared);
}

}  // namespace
}  // namespace normcheck
