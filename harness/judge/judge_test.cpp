#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "harness/judge/output_judge.h"

namespace normcheck {
namespace {

struct Sample {
  const char* type;
  double got;
  double value;
  double error = 0;
  double allowance = 0;
  BoundStatus status = BoundStatus::decided;
  std::optional<Coding> coding;
  float scale = 1;
};

// The sample comes second, after an element that is right, so that the quick survey gets to see it.
Result judged(Sample sample) {
  const Tensor tensor = Tensor::shared("y", format(sample.type), 1, 2).output(sample.coding);
  const Tensor scale_tensor = Tensor::shared("scale", format("f32"));
  const Stored scale{"scale", &scale_tensor, reinterpret_cast<std::byte*>(&sample.scale), 1};
  std::array<std::byte, 16> bytes{};
  tensor.format->store(std::array{sample.coding ? sample.coding->zero : 0, sample.got}, bytes.data());
  OutputJudge judge({"y", &tensor, bytes.data(), 1}, {&scale, 1});
  const double zero = 0;
  judge.add(0, {{&zero, 1}, {&zero, 1}});
  judge.add(1, {{&sample.value, 1}, {&sample.error, 1}, {&sample.allowance, 1}, sample.status});
  return judge.result();
}

Verdict verdict(const Sample& sample) { return judged(sample).verdict; }

TEST(Judge, ScoresTheDistanceToWhatRoundsToTheResult) {
  // 1 + 2^-7 stands for everything from 1 + 2^-8 up.
  const Result near = judged({"bf16", 1 + 0x1p-7, 1, 0x1p-7});
  EXPECT_EQ(near.verdict, Verdict::pass);
  EXPECT_DOUBLE_EQ(near.score, 0.5);
  EXPECT_EQ(near.max_ulp, 1);
  EXPECT_EQ(near.max_abs, 0x1p-7);
  EXPECT_DOUBLE_EQ(judged({"bf16", 1 + 0x1p-7, 1, 0x1p-10}).score, 4);
  EXPECT_DOUBLE_EQ(judged({"bf16", 1 + 0x1p-7, 1, 0x1p-9, 0x1.8p-9}).score, 0.5);
  // Below 1 the spacing is halved.
  EXPECT_DOUBLE_EQ(judged({"bf16", 1, 1 - 0x1p-8, 0x1p-10}).score, 2);
}

TEST(Judge, HoldsAnExactTieToEven) {
  EXPECT_EQ(verdict({"e4m3", 1, 1.0625}), Verdict::pass);
  EXPECT_EQ(verdict({"e4m3", 1.125, 1.0625}), Verdict::fail);
  EXPECT_GT(judged({"e4m3", 1.125, 1.0625}).score, 1);
}

TEST(Judge, PassesACodeOffByOneOnlyNearATie) {
  const Coding coding{.scale = "scale", .zero = 100};
  EXPECT_EQ(verdict({"u8", 103, 0.62499, 0.0001, 0, BoundStatus::decided, coding, 0.25}), Verdict::pass);
  EXPECT_EQ(verdict({"u8", 103, 0.624, 0.0001, 0, BoundStatus::decided, coding, 0.25}), Verdict::fail);
  EXPECT_EQ(verdict({"u8", 255, 1000, 0, 0, BoundStatus::decided, coding, 0.25}), Verdict::pass);
  EXPECT_EQ(verdict({"u8", 0, -1000, 0, 0, BoundStatus::decided, coding, 0.25}), Verdict::pass);
  EXPECT_EQ(verdict({"u8", 100, 1, 0, 0, BoundStatus::decided, coding, 0}), Verdict::undecided);
  EXPECT_EQ(verdict({"u8", 100, 0, 0, 0, BoundStatus::decided, coding, 0}), Verdict::pass);
  EXPECT_EQ(verdict({"e4m3", kNaN, 0, 0, 0, BoundStatus::decided, Coding{.scale = "scale"}, 0}), Verdict::fail);
}

TEST(Judge, KnowsWhereNaNAndInfinityBelong) {
  EXPECT_EQ(verdict({"f32", kNaN, 1, 1e30}), Verdict::fail);
  EXPECT_EQ(verdict({"f32", 0, kNaN, kAnything}), Verdict::undecided);
  EXPECT_EQ(verdict({"f32", kNaN, 1, kAnything}), Verdict::undecided);
  EXPECT_EQ(verdict({"f32", 0, kNaN}), Verdict::fail);
  EXPECT_EQ(verdict({"f32", kNaN, kNaN}), Verdict::pass);
  EXPECT_EQ(verdict({"f32", -kInfinity, -kInfinity}), Verdict::pass);
  EXPECT_EQ(verdict({"f32", kInfinity, -kInfinity}), Verdict::fail);
  EXPECT_EQ(verdict({"f16", kInfinity, 65520}), Verdict::pass);
  EXPECT_EQ(verdict({"f16", 65504, 65520}), Verdict::fail);
  EXPECT_EQ(verdict({"e4m3", kNaN, 465}), Verdict::pass);
  EXPECT_EQ(verdict({"e4m3", kNaN, 464}), Verdict::fail);
  EXPECT_EQ(verdict({"f32", kNaN, 0, 0, 0, BoundStatus::tainted}), Verdict::pass);
  EXPECT_EQ(verdict({"f32", 1, 0, 0, 0, BoundStatus::tainted}), Verdict::fail);
  EXPECT_EQ(verdict({"i8", -128, 0, 0, 0, BoundStatus::tainted}), Verdict::pass);
  EXPECT_EQ(verdict({"i8", -128, 0}), Verdict::fail);
}

TEST(Judge, NeverPassesWhatItCannotDecide) {
  EXPECT_EQ(verdict({"f32", 1, 1, kInfinity}), Verdict::undecided);
  EXPECT_EQ(verdict({"f32", kNaN, 1, kInfinity}), Verdict::fail);
  EXPECT_EQ(verdict({"f32", kNaN, 1, 0, 0, BoundStatus::overflows}), Verdict::undecided);
  EXPECT_EQ(verdict({"f32", 1, 1, kInfinity}), Verdict::undecided);
  EXPECT_EQ(verdict({"f32", 1, 1, kNaN}), Verdict::undecided);
  EXPECT_EQ(verdict({"f32", 1, 1, 0, kInfinity}), Verdict::undecided);
}

TEST(Judge, DoesNotPassWhereABlankWould) {
  EXPECT_EQ(verdict({"f32", 1, 1, 1.5}), Verdict::undecided);
  EXPECT_EQ(verdict({"f32", 1, 1, 0.5}), Verdict::pass);
  EXPECT_EQ(verdict({"f32", 0, 0, 1.5}), Verdict::pass);
  EXPECT_EQ(verdict({"f32", 9, 1, 1.5}), Verdict::fail);
}

// Of many elements most are only sifted. The worst must come out as if each were judged alone.
TEST(Judge, FindsTheWorstOfManyAsItWouldAlone) {
  EXPECT_TRUE(rc::check([] {
    const char* type = *rc::gen::element("f32", "bf16", "e4m3", "e5m2", "i8");
    const Format& stored = format(type);
    std::optional<Coding> coding;
    if (stored.bytes == 1) coding = Coding{.scale = "scale"};
    float scale = coding ? *rc::gen::element(1.0F, 0.25F, 0.3F) : 1;
    const Grid grid = stored.grid().saturating();
    const auto within = [](int most) { return *rc::gen::resize(100, rc::gen::inRange(-most, most + 1)); };

    constexpr int kRows = 200;
    const Tensor tensor = Tensor::shared("y", stored, 1, kRows).output(coding);
    const Tensor scale_tensor = Tensor::shared("scale", format("f32"));
    const Stored scales{"scale", &scale_tensor, reinterpret_cast<std::byte*>(&scale), 1};
    std::vector<std::byte> bytes(size_t{4} * kRows);
    OutputJudge judge({"y", &tensor, bytes.data(), 1}, {&scales, 1});
    Result worst;
    for (int row = 0; row < kRows; ++row) {
      // About powers of two, where the spacing changes, and up to where the narrow types saturate.
      const double power = std::ldexp(within(1), std::abs(within(9)));
      const double code = power + grid.ulp(power) * within(16) / 8;
      const Sample sample{type,
                          grid.round(code + grid.ulp(code) * within(8) / 8),
                          code * scale,
                          grid.ulp(code) * scale * (2 + within(32) / 32.0),
                          0,
                          BoundStatus::decided,
                          coding,
                          scale};
      stored.store({&sample.got, 1}, &bytes[static_cast<size_t>(row) * stored.bytes]);
      judge.add(row, {{&sample.value, 1}, {&sample.error, 1}});
      const Result alone = judged(sample);
      worst.score = std::max(worst.score, alone.score);
      worst.max_ulp = std::max(worst.max_ulp, alone.max_ulp);
      worst.max_abs = std::max(worst.max_abs, alone.max_abs);
    }
    const Result all = judge.result();
    RC_ASSERT(std::tie(all.score, all.max_ulp, all.max_abs) == std::tie(worst.score, worst.max_ulp, worst.max_abs));
  }));
}

TEST(Judge, PassesExactlyTheRoundedInterval) {
  EXPECT_TRUE(rc::check([](int16_t steps, int8_t apart, uint8_t room) {
    for (const char* type : {"bf16", "f16", "e4m3", "e5m2", "i8"}) {
      const Grid grid = format(type).grid();
      const double got = grid.saturating().round(steps / 128.0);
      const double value = got + grid.ulp(got) * (apart % 24) / 8;
      const double error = grid.ulp(got) * (room % 12) / 8 + 0x1p-40;
      const bool inside = grid.round(value - error) <= got && got <= grid.round(value + error);
      const Result result = judged({type, got, value, error});
      RC_ASSERT((result.verdict != Verdict::fail) == inside);
      RC_ASSERT((result.score <= 1) == inside);
    }
  }));
}

}  // namespace
}  // namespace normcheck
