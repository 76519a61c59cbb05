// Long figures here are PyTorch's in float64; short ones can be worked out by hand.
#include <gmock/gmock.h>

#include <numbers>

#include "reference/exact/exponential.h"
#include "reference/operators/testing.h"

namespace normcheck {
namespace {

const Values kRow = {{"x", {0.5, -1.25, 3, 2}}, {"gamma", {1.5, -0.5, 0.25, 1}}, {"beta", {0.125, 0, -1, 2}}};

Values with(Values values, const Values& more) {
  for (const auto& [name, tensor] : more) values[name] = tensor;
  return values;
}

void expect_outputs(const Problem& problem, const Values& inputs, const Values& expected,
                    const Contract& contract = {}) {
  for (const bool is_exact : {true, false}) {
    Values outputs = evaluate(problem, inputs, is_exact, contract);
    for (const auto& [name, values] : expected) {
      EXPECT_THAT(outputs[name], testing::Pointwise(testing::NanSensitiveDoubleNear(1e-14), values)) << name;
    }
  }
}

TEST(LayerNorm, MatchesPyTorch) {
  expect_outputs(problem("layer_norm", {1, 4}), kRow,
                 {{"y", {-0.400884314870339, 0.720656283340835, -0.698103448870731, 2.584315905411488}},
                  {"mean", {1.0625}},
                  {"rstd", {1 / std::sqrt(2.57421875 + 1e-5)}}});
  expect_outputs(problem("layer_norm", {2, 2}, {{"dims", "2"}, {"zero_centered", "true"}}), kRow,
                 {{"y", {-0.751473858117232, -0.720656283340835, 0.509482755646344, 3.168631810822976}}});
}

TEST(LayerNorm, SurvivesALargeMean) {
  const double r = 1 / std::sqrt(1.25 + 1e-5);
  expect_outputs(problem("layer_norm", {1, 4}, {{"gamma", "false"}, {"beta", "false"}}),
                 {{"x", {40000, 40001, 40002, 40003}}}, {{"y", {-1.5 * r, -0.5 * r, 0.5 * r, 1.5 * r}}});
}

TEST(LayerNorm, CastsItsInputsFirstInLowPrecision) {
  // In bf16, 257 is 256 and 1 + 2^-9 is 1.
  expect_outputs(problem("layer_norm", {1, 2}, {{"cast", "bf16"}, {"eps", "0"}}),
                 {{"x", {257, 258}}, {"gamma", {1 + 0x1p-9, 1}}, {"beta", {0, 1 + 0x1p-9}}},
                 {{"y", {-1, 2}}, {"mean", {257}}});
}

TEST(RmsNorm, MatchesPyTorch) {
  expect_outputs(problem("rms_norm", {1, 4}, {{"eps", "1e-6"}}), kRow,
                 {{"y", {0.389741828853613, 0.324784857378011, 0.389741828853613, 1.039311543609634}}});
}

TEST(RmsNorm, NormalizesTheSumThatTheContractNames) {
  const Problem fused = problem("rms_norm", {1, 1}, {{"residual", "true"}, {"gamma", "false"}, {"eps", "0"}}, "bf16");
  const Values inputs = {{"x", {256}}, {"residual", {0.5}}};
  expect_outputs(fused, inputs, {{"rstd", {1 / 256.0}}, {"residual_out", {256.5}}},
                 Contract::parse("residual_rounded=true"));
  expect_outputs(fused, inputs, {{"rstd", {1 / 256.5}}}, Contract::parse("residual_rounded=false"));
}

TEST(RmsNormBackward, HasNoMeanTerm) {
  expect_outputs(problem("rms_norm_backward", {1, 4}, {{"eps", "0.5"}, {"gamma", "false"}}),
                 {{"x", {0, 1, 2, 3}}, {"dy", {1, 1, 1, 1}}}, {{"dx", {0.5, 0.3125, 0.125, -0.0625}}});
}

TEST(QuantizedLayerNorm, CountsEpsInRealUnits) {
  expect_outputs(problem("quantized_layer_norm", {1, 2},
                         {{"x_zero", "7"}, {"eps", "3"}, {"gamma", "false"}, {"beta", "false"}}, "u8"),
                 {{"x", {10, 14}}, {"x_scale", {0.5}}}, {{"y", {-0.5, 0.5}}});
}

TEST(Quantize, TakesItsScalesFromAmax) {
  const Values x = {{"x", {1, -896, 0, 0, kNaN, 14}}};
  expect_outputs(problem("quantize", {3, 2}, {{"scaling", "current"}}), x, {{"amax", {896}}, {"scale", {2}}});
  expect_outputs(problem("quantize", {3, 2}, {{"scaling", "per_row"}}), x,
                 {{"scale", {2, 1 / (512.0 * 448), 1 / 32.0}}});
  expect_outputs(problem("quantize", {1, 2}, {{"scaling", "current"}}), {{"x", {0, 0}}}, {{"scale", {1}}});
}

TEST(Quantize, HasBothRulesForBlockScales) {
  // 480 is beyond e4m3: one rule doubles the scale, and the other clips.
  const Values x = {{"x", {480, 300}}};
  expect_outputs(problem("quantize", {2, 1}, {{"scaling", "mx"}}), x, {{"scale", {2, 1}}});
  expect_outputs(problem("quantize", {2, 1}, {{"scaling", "mx_floor"}}), x, {{"scale", {1, 1}}});
}

TEST(Quantize, ForgetsAnAmaxOnceItLeavesTheHistory) {
  const Problem step = problem("quantize", {1, 1}, {{"scaling", "delayed"}, {"history_length", "2"}, {"margin", "1"}});
  Values state = {{"history", {0, 0}}, {"scale", {1}}};
  std::vector<double> scales;
  for (const double x : {0.0, 896.0, -448.0, 112.0, 0.0, 0.0}) {
    const Values outputs = evaluate(step, with(state, {{"x", {x}}}));
    state = {{"history", outputs.at("history_out")}, {"scale", outputs.at("scale_out")}};
    scales.push_back(state["scale"][0]);
  }
  EXPECT_THAT(scales, testing::ElementsAre(1, 4, 4, 2, 0.5, 0.5));
}

TEST(Dequantize, MultipliesEachCodeByItsScale) {
  expect_outputs(problem("dequantize", {2, 2}, {{"scaling", "per_row"}}, "i8"),
                 {{"x", {1, -2, 3, 4}}, {"scale", {0.5, 3}}}, {{"y", {0.5, -1, 9, 12}}});
}

TEST(LogSoftmax, MatchesPyTorch) {
  expect_outputs(problem("log_softmax", {1, 4}), kRow,
                 {{"y", {-2.881328601226979, -4.631328601226978, -0.381328601226979, -1.381328601226979}}});
}

TEST(Exponential, AgreesWithLibm) {
  for (int i = 0; i <= 100'000; ++i) {
    const double x = -699 + 0.01399 * i;
    ASSERT_NEAR(exponential(x) / std::exp(x), 1, 1e-15) << x;
  }
  EXPECT_EQ(std::vector({exponential(-kInfinity), exponential(0), exponential(kInfinity)}),
            std::vector({0.0, 1.0, kInfinity}));
  EXPECT_TRUE(std::isnan(exponential(kNaN)));
}

TEST(LogSoftmax, TakesMaskedAndHugeLogits) {
  const double half = -std::numbers::ln2;
  expect_outputs(problem("log_softmax", {2, 3}), {{"x", {-kInfinity, 0, 0, 1e38, -1e38, 1e38}}},
                 {{"y", {-kInfinity, half, half, half, -2e38, half}}});
}

const Values kBatch = {
    {"logits", {0.5, -1.25, 3, 2, 2, 0, 1, 0, -4}}, {"target", {1, -100, 0}}, {"weight", {0.5, 2, 1}}};

TEST(CrossEntropy, MatchesPyTorchInEachReduction) {
  const auto reduced = [](const char* how) {
    return problem("cross_entropy", {3, 3}, {{"weight", "true"}, {"reduction", how}});
  };
  expect_outputs(reduced("mean"), kBatch, {{"loss", {3.537223710323066}}});
  expect_outputs(reduced("sum"), kBatch, {{"loss", {8.843059275807665}}});
  expect_outputs(reduced("none"), kBatch, {{"loss", {8.683971561183938, 0, 0.159087714623727}}});
}

TEST(CrossEntropy, HasNoMeanButAZeroGradientWhenAllIsIgnored) {
  const Values ignored = with(kBatch, {{"target", {-100, -100, -100}}, {"dloss", {1}}});
  expect_outputs(problem("cross_entropy", {3, 3}), ignored, {{"loss", {kNaN}}});
  expect_outputs(problem("cross_entropy_backward", {3, 3}), ignored, {{"dlogits", std::vector<double>(9)}});
}

TEST(CrossEntropy, NamesATargetOutOfRange) {
  EXPECT_THAT([] { evaluate(problem("cross_entropy", {3, 3}), with(kBatch, {{"target", {0, 3, 0}}})); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("target[1] is 3")));
}

TEST(NormLinear, MatchesPyTorchWithAndWithoutTheCast) {
  const Values inputs = with(kRow, {{"weight", {1, 0.5, -2, 0.25, 0, -1, 3, 1}}, {"bias", {1, -1}}, {"scale", {0.25}}});
  expect_outputs(problem("norm_linear", {1, 4}, {{"features", "2"}}), inputs,
                 {{"y", {3.001729700894413, -1.230650724541541}}});
  expect_outputs(problem("norm_linear", {1, 4}, {{"features", "2"}, {"via", "e4m3"}}), inputs,
                 {{"y", {2.96875, -1.3125}}});
}

}  // namespace
}  // namespace normcheck
