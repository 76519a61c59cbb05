#include "harness/cases/region.h"

#include <gtest/gtest.h>

#include "support/input_error.h"

namespace normcheck {
namespace {

TEST(Region, HoldsWhereAllItsConditionsDo) {
  const Case test_case = Case::parse("layer_norm/bf16/3x24/offset=10/pad=2");
  const auto holds = [&](const char* conditions) {
    return Region().add(conditions, test_case.problem().op()).holds(test_case);
  };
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

TEST(Region, KnowsATypeThatFollowsTheDtypeByBothNames) {
  const auto holds = [](const char* id, const char* conditions) {
    const Case test_case = Case::parse(id);
    return Region().add(conditions, test_case.problem().op()).holds(test_case);
  };
  EXPECT_TRUE(holds("layer_norm/f32/1x4", "weight_type==f32,weight_type==same,y_type!=bf16"));
  EXPECT_TRUE(holds("layer_norm/bf16/1x4/weight_type=f32", "weight_type==f32,weight_type!=same,y_type==f16|bf16"));
  EXPECT_FALSE(holds("layer_norm/f32/1x4", "weight_type!=f32"));
  EXPECT_FALSE(holds("layer_norm/bf16/1x4", "weight_type==f32"));
}

}  // namespace
}  // namespace normcheck
