#include "harness/commands/audit/audit.h"

#include <gtest/gtest.h>

namespace normcheck {
namespace {

TEST(Audit, FailsOnAdviceForAnotherHabitThanThePlantedOne) {
  const auto advised = [](const std::string& planted, const std::string& advice) {
    return Audit{{{.is_faulty = true,
                   .is_judged = true,
                   .on_ours = {1},
                   .planted = planted,
                   .named = {planted},
                   .advice = {advice}}}};
  };
  EXPECT_TRUE(advised("narrow_xhat", "contract=\"xhat_rounded=true\"").is_clean());
  EXPECT_FALSE(advised("narrow_xhat", "contract=\"eager\"").is_clean());
  EXPECT_FALSE(advised("eps_dropped", "options=\"eps=1e-12\"").is_clean());
}

}  // namespace
}  // namespace normcheck
