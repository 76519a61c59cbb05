#include "harness/cases/fitter.h"

#include <gtest/gtest.h>

#include "harness/cases/testing.h"

namespace normcheck {
namespace {

std::string fitted(const std::string& id, const DeclarationText& declared) {
  const Case test_case = Case::parse(id);
  const Operator& op = test_case.problem().op();
  const Fitter fitter(op, Declaration::parse(declared, op), nullptr);
  const Case result = fitter.fit(test_case);
  return fitter.skip_reason(result).empty() ? result.id() : fitter.skip_reason(result);
}

TEST(Fitter, TakesTheNextSizeOrElseTheLargest) {
  const DeclarationText declared{.where = "cols%8==0,cols<=100,rows==2|5"};
  EXPECT_EQ(fitted("rms_norm/f32/1x9/offset=3", declared), "rms_norm/f32/2x16/offset=3/seed=1");
  EXPECT_EQ(fitted("rms_norm/f32/7x20x20/dims=2", declared), "rms_norm/f32/5x96/normal/seed=1");
  EXPECT_EQ(fitted("rms_norm/f32/2x4x8/dims=2", declared), "rms_norm/f32/2x4x8/normal/dims=2/seed=1");
}

TEST(Fitter, DoesNotLetACaseGrowLarge) {
  EXPECT_EQ(fitted("rms_norm/f32/70001x3", {.where = "cols>=4096"}), "rms_norm/f32/64x4096/normal/seed=1");
}

TEST(Fitter, PutsInWhatIsBuiltInAndNeedsNoFeatureForIt) {
  const DeclarationText declared{.options = "eps=0.000001,zero_centered=true", .types = "gamma=f32"};
  EXPECT_EQ(fitted("rms_norm/bf16/2x8/eps=0.5", declared),
            "rms_norm/bf16/2x8/normal/eps=1e-6/weight_type=f32/zero_centered=true/seed=1");
  EXPECT_EQ(fitted("rms_norm/bf16/2x8/pad=1", declared), "does not declare strides");
}

TEST(Fitter, AgreesWithASearchOfAllSizes) {
  EXPECT_TRUE(rc::check([] {
    const auto pick = [](int64_t least, int64_t end) { return *rc::gen::resize(100, rc::gen::inRange(least, end)); };
    const auto [step, rest, low, high, size] =
        std::array{pick(1, 40), pick(0, 3), pick(1, 200), pick(1, 400), pick(1, 500)};
    std::optional<int64_t> expected;
    for (int64_t cols = low + 1; cols <= high && !(expected >= size); ++cols) {
      if (cols % step == rest && cols % 3 != 1) expected = cols;
    }
    const Region region =
        Region().add(fmt::format("cols%{}=={},cols>{},cols<={},cols%3!=1", step, rest, low, high), operators().front());
    RC_ASSERT(region.nearest("cols", size).value_or(-1) == expected.value_or(-1));
  }));
}

}  // namespace
}  // namespace normcheck
