#include "harness/cases/case.h"

#include <gmock/gmock.h>

#include "harness/cases/testing.h"

namespace normcheck {
namespace {

TEST(CaseId, HasOneSpelling) {
  EXPECT_EQ(Case::parse("layer_norm/bf16/64x768/seed=3/y_type=bf16/eps=0.000001/offset=1e2/beta=FALSE/gamma=true").id(),
            "layer_norm/bf16/64x768/offset=100/beta=false/eps=1e-6/seed=3");
  EXPECT_EQ(Case::parse("rms_norm/f32/5").id(), "rms_norm/f32/5/normal/seed=1");
}

TEST(CaseId, ReadsBackAsItselfAndIsSafeInAShell) {
  EXPECT_TRUE(holds_for_any_case([](const Case& test_case) {
    RC_ASSERT(Case::parse(test_case.id()).id() == test_case.id());
    RC_ASSERT(test_case.id().find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789/=._-") == std::string::npos);
  }));
}

TEST(CaseId, FlattensTheNormalizedDimensions) {
  const Case test_case = Case::parse("layer_norm/f32/2x3x4x5/dims=2");
  EXPECT_EQ(test_case.problem().rows(), 6);
  EXPECT_EQ(test_case.problem().cols(), 20);
}

TEST(CaseId, SaysWhatIsWrongWithIt) {
  const std::vector<std::pair<const char*, const char*>> mistakes = {
      {"layernorm/f32/1x4", "did you mean 'layer_norm'"},
      {"layer_norm/bf61/1x4", "did you mean 'bf16'"},
      {"layer_norm/i8/1x4", "it takes f32, bf16, f16"},
      {"layer_norm/f32/1x4/ofset=3", "did you mean 'offset'"},
      {"layer_norm/f32/1x4/esp=1", "did you mean 'eps'"},
      {"layer_norm/f32/1x4/eps=-1", "eps: -1 is not between"},
      {"layer_norm/f32/1x4/eps=1/eps=2", "sets eps twice"},
      {"layer_norm/f32/1x4/zero/nan", "two input families"},
      {"layer_norm/f32/1x4/margin=2", "margin has no effect"},
      {"layer_norm/f32/1x0", "at least one element"},
      {"layer_norm/f32/1xx4", "shape '1xx4'"},
      {"layer_norm/f32/9999999999x9999999999", "more than 2^44"},
      {"layer_norm/bf16/1x4/cast=f16", "cast needs the dtype f32"},
      {"cross_entropy/f32/2x4/label=4", "the classes are 0 to 3"},
      {"layer_norm", "OPERATOR/DTYPE/SHAPE"},
  };
  for (const auto& mistake : mistakes) {
    EXPECT_THAT([&] { Case::parse(mistake.first); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(mistake.second)));
  }
}

TEST(CaseId, NeverFailsOtherwiseThanWithAnInputError) {
  EXPECT_TRUE(holds_for_any_case([](const Case& test_case) {
    std::string id = test_case.id();
    id[*rc::gen::resize(100, rc::gen::inRange<size_t>(0, id.size()))] =
        *rc::gen::elementOf(std::string("/=x-.e09 \xFF"));
    try {
      RC_ASSERT(!Case::parse(id).tensors().empty());
    } catch (const InputError& error) {
      RC_ASSERT(std::string(error.what()).starts_with("case '"));
    }
  }));
}

}  // namespace
}  // namespace normcheck
