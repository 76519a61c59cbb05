#include "harness/cases/region.h"

#include <gtest/gtest.h>

#include "support/input_error.h"

namespace normcheck {
namespace {

TEST(Region, HoldsWhereAllItsConditionsDo) {
  const Case subject = Case::parse("layer_norm/bf16/3x24/offset=10/pad=2");
  const auto holds = [&](const char* conditions) { return Region(conditions, subject.problem().op()).holds(subject); };
  for (const char* conditions :
       {"", "cols%8==0, cols<=24", "rows>1,pad>0", "dtype==f16|bf16", "inputs!=nan", "eps==0.00001"}) {
    EXPECT_TRUE(holds(conditions)) << conditions;
  }
  for (const char* conditions :
       {"cols%16==0", "cols<24", "rows>1,out_pad>0", "dtype!=bf16", "gamma==false", "rows>=4"}) {
    EXPECT_FALSE(holds(conditions)) << conditions;
  }
  for (const char* conditions : {"col>1", "cols=1", "dtype<f32", "dtype==f23", "cols%0==0", "cols>"}) {
    EXPECT_THROW(holds(conditions), InputError) << conditions;
  }
}

}  // namespace
}  // namespace normcheck
