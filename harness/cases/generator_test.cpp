#include "harness/cases/generator.h"

#include <gtest/gtest.h>

#include <map>
#include <numeric>
#include <set>

#include "harness/cases/testing.h"
#include "harness/judge/digest.h"

namespace normcheck {
namespace {

std::vector<double> row_of(const std::string& id, const char* tensor, int64_t row) {
  const Case test_case = Case::parse(id);
  Generator generator(test_case);
  const auto values = generator.read(tensor, row);
  return {values.begin(), values.end()};
}

TEST(Generator, GivesTheBitsOfASeparateImplementationInNumPy) {
  const std::vector<double> x = row_of("layer_norm/f32/64x768/offset=100/seed=3", "x", 5);
  EXPECT_EQ(std::vector({x[0], x[1], x[766], x[767]}),
            std::vector({0x1.8F15EEp6, 0x1.8A49EAp6, 0x1.8DC74Cp6, 0x1.90A3D6p6}));
}

// Users keep case ids, so these digests must never change. They are of the first release, and the same on AArch64.
TEST(Generator, KeepsTheInputsOfReleasedCases) {
  // The digests took the inputs of these operators in this order. Kernels find them by name.
  const std::map<std::string, std::string> orders = {{"layer_norm_backward", "x dy mean rstd gamma"},
                                                     {"rms_norm_backward", "x dy rstd gamma"},
                                                     {"quantized_layer_norm", "gamma beta x x_scale y_scale"},
                                                     {"norm_linear", "x weight gamma beta bias"}};
  const auto digest_of = [&](const std::string& pattern, const std::string& parts) {
    Digest digest;
    for (const std::string& part : split(parts, ' ')) {
      const Case test_case = Case::parse(fmt::format(fmt::runtime(pattern), part));
      Generator generator(test_case);
      Tensors tensors = test_case.tensors();
      if (const auto order = orders.find(test_case.problem().op().name); order != orders.end()) {
        const std::vector<std::string> names = split(order->second, ' ');
        std::ranges::stable_sort(tensors, {}, [&](const Tensor& one) { return std::ranges::find(names, one.name); });
      }
      for (const Tensor& tensor : tensors) {
        for (int64_t row = 0; row < tensor.rows && !tensor.is_output; ++row)
          digest.add(generator.codes(tensor.name, row));
      }
    }
    return digest.text();
  };
  EXPECT_EQ(
      digest_of("quantize/f32/3x601/{}",
                "normal spread offset outliers spike_first spike_last near_eps constant flat two_valued ramp zero "
                "sparse large huge subnormal nan inf masked masked_start ties codes"),
      "0df5b372e75c1591");
  EXPECT_EQ(
      digest_of("{}/5x70/seed=2",
                "layer_norm/f32 rms_norm/bf16 layer_norm_backward/f16 rms_norm_backward/f32 quantized_layer_norm/u8 "
                "quantize/f64 dequantize/e4m3 norm_linear/bf16 norm_linear_backward/f32 log_softmax/f16 "
                "log_softmax_backward/f32 cross_entropy/bf16 cross_entropy_backward/f32"),
      "8dee4750ce8c7d0a");
}

TEST(Generator, IsNearlyStandardNormalAndUncorrelated) {
  const std::vector<double> x = row_of("layer_norm/f32/2x1000000", "x", 0);
  const std::vector<double> next = row_of("layer_norm/f32/2x1000000", "x", 1);
  EXPECT_NEAR(std::accumulate(x.begin(), x.end(), 0.0) / 1e6, 0, 0.004);
  EXPECT_NEAR(std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / 1e6, 1, 0.006);
  EXPECT_NEAR(std::inner_product(x.begin() + 1, x.end(), x.begin(), 0.0) / 1e6, 0, 0.004);
  EXPECT_NEAR(std::inner_product(x.begin(), x.end(), next.begin(), 0.0) / 1e6, 0, 0.004);
  EXPECT_NEAR(std::count_if(x.begin(), x.end(), [](double value) { return std::abs(value) < 2; }) / 1e6, 0.9545, 0.003);
}

TEST(Generator, MakesAnyRowAlone) {
  EXPECT_TRUE(holds_for_any_case([](const Case& test_case) {
    Generator in_order(test_case);
    for (const Tensor& tensor : test_case.tensors()) {
      if (tensor.is_output) continue;
      for (int64_t row = 0; row < tensor.rows; ++row) in_order.read(tensor.name, row);
      Generator alone(test_case);
      RC_ASSERT(
          std::ranges::equal(alone.codes(tensor.name, tensor.rows - 1), in_order.codes(tensor.name, tensor.rows - 1)));
    }
  }));
}

TEST(Generator, SweepsEveryCode) {
  const Case test_case = Case::parse("quantize/f32/4x8/codes=2");
  Generator generator(test_case);
  const auto codes = generator.codes("x", 3);
  EXPECT_EQ(codes[0], std::byte{2 * 32 + 3 * 8});
  EXPECT_EQ(codes[28], std::byte{3 * 32 - 1});
}

TEST(Generator, HitsTheTiesAndTheirNeighbours) {
  const std::vector<double> x = row_of("quantize/f64/1x2048/ties", "x", 0);
  const std::set<double> values(x.begin(), x.begin() + 127 * 8);
  for (const double value : {1.0625, 1.0625 + 0x1p-30, 1.0625 - 0x1p-52, 464.0, 0x1p-10})
    EXPECT_TRUE(values.contains(value)) << value;
}

TEST(Generator, SavesWhatTheForwardPassWould) {
  EXPECT_EQ(row_of("layer_norm_backward/f32/1x4/ramp=1", "mean", 0)[0], 2.5);
  EXPECT_EQ(row_of("rms_norm_backward/f32/1x4/ramp=0/eps=0.5", "rstd", 0)[0], 0.5);
  const double sum = std::log(1 + std::exp(-1.0) + std::exp(-2.0));
  EXPECT_EQ(row_of("log_softmax_backward/f32/1x3/ramp", "y", 0)[0], static_cast<float>(-2 - sum));
}

}  // namespace
}  // namespace normcheck
