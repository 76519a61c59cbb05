#include "reference/description/contract.h"

#include <gtest/gtest.h>

#include "reference/description/rounding.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

TEST(Contract, ReadsPresetsAndFieldsTogether) {
  const Contract contract = Contract::parse("llama, lanes=32,welford=false");
  EXPECT_EQ(contract.text(), "lanes=32,welford=false,gradient_rounded=true,xhat_rounded=true");
  EXPECT_EQ(Contract::parse(contract.text()), contract);
  EXPECT_EQ(Contract::parse("").text(), "default");
  EXPECT_EQ(Contract::parse("default"), Contract());
}

TEST(Contract, RejectsWhatItCannotRead) {
  for (const char* text : {"lama", "lanes=0", "lanes", "welford=maybe", "depth=1.5"}) {
    EXPECT_THROW(Contract::parse(text), InputError) << text;
  }
}

TEST(Contract, SettlesEachOpenRoundingBothWays) {
  const OpenRoundings open_roundings = {&Contract::residual_rounded, &Contract::y_rounded};
  EXPECT_EQ(Contract().settled(open_roundings).size(), 4);
  const std::vector<Contract> two = Contract::parse("y_rounded=false").settled(open_roundings);
  ASSERT_EQ(two.size(), 2);
  EXPECT_EQ(two[0].text(), "residual_rounded=false,y_rounded=false");
  EXPECT_EQ(two[1].text(), "residual_rounded=true,y_rounded=false");
}

TEST(Contract, SetsTheDepthOfASum) {
  EXPECT_DOUBLE_EQ(row_sum_error(Contract(), 4096) / u, 4096);
  EXPECT_DOUBLE_EQ(row_sum_error(Contract::parse("lanes=32"), 4097) / u, 129 + 5);
  EXPECT_DOUBLE_EQ(row_sum_error(Contract::parse("lanes=32,depth=20"), 4096) / u, 20);
  EXPECT_DOUBLE_EQ(row_sum_error(Contract::parse("lanes=256"), 3) / u, 3);
}

}  // namespace
}  // namespace normcheck
