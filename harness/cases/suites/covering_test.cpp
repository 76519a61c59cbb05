#include "harness/cases/suites/covering.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <set>

namespace normcheck {
namespace {

TEST(Covering, MeetsEveryValueOrPairOrCombination) {
  EXPECT_TRUE(rc::check([](uint8_t turn) {
    const auto sizes =
        *rc::gen::container<std::vector<size_t>>(4, rc::gen::resize(100, rc::gen::inRange<size_t>(1, 7)));
    const auto seen = [&](Cover cover, size_t a, size_t b) {
      std::set<std::pair<size_t, size_t>> pairs;
      for (const auto& combination : covering(sizes, cover, turn)) pairs.emplace(combination[a], combination[b]);
      return pairs.size();
    };
    for (size_t a = 0; a < sizes.size(); ++a) {
      RC_ASSERT(seen(Cover::each, a, a) == sizes[a]);
      for (size_t b = 0; b < a; ++b) RC_ASSERT(seen(Cover::pairs, a, b) == sizes[a] * sizes[b]);
    }
    const auto all = covering(sizes, Cover::all, turn);
    RC_ASSERT(std::set(all.begin(), all.end()).size() == sizes[0] * sizes[1] * sizes[2] * sizes[3]);
  }));
}

TEST(Covering, NeedsFarFewerForPairsThanForAll) {
  EXPECT_LT(covering({20, 10, 4, 3, 2, 2}, Cover::pairs, 0).size(), 220);
}

}  // namespace
}  // namespace normcheck
