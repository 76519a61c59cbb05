// Each gradient against central differences of its forward pass.
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "reference/operators/testing.h"

namespace normcheck {
namespace {

// Values are multiples of 2^-10, so that their sums fit an f32.
void expect_backward_is_derivative(const std::string& op, const Settings& settings) {
  const Problem forward = problem(op, {3, 5}, settings);
  Settings recomputing = settings;
  if (find_named(find_operator(op + "_backward").options, "recompute") != nullptr) recomputing["recompute"] = "true";
  const Problem backward = problem(op + "_backward", {3, 5}, recomputing);

  Values inputs = {{"target", {4, -100, 1}}};
  std::mt19937 random(1);
  for (const Tensor& tensor : forward.op().tensors(forward) + backward.op().tensors(backward)) {
    std::vector<double> values(tensor.rows * tensor.cols);
    for (double& value : values) value = static_cast<double>(random() % 2048 + 256) * 0x1p-10;
    if (!tensor.is_output) inputs.emplace(tensor.name, values);
  }
  const auto objective = [&] {
    double sum = 0;
    for (const auto& [name, values] : evaluate(forward, inputs)) {
      if (inputs.contains("d" + name))
        sum = std::inner_product(values.begin(), values.end(), inputs["d" + name].begin(), sum);
    }
    return sum;
  };
  const Values gradients = evaluate(backward, inputs);
  ASSERT_FALSE(gradients.empty());
  for (const auto& [name, gradient] : gradients) {
    for (size_t i = 0; i < gradient.size(); ++i) {
      double& value = inputs.at(name.substr(1))[i];
      value += 0x1p-18;
      const double above = objective();
      value -= 0x1p-17;
      EXPECT_NEAR((above - objective()) * 0x1p17, gradient[i], 1e-8) << op << " " << name << " " << i;
      value += 0x1p-18;
    }
  }
}

TEST(Backward, IsTheDerivativeOfEachNorm) {
  for (const char* op : {"layer_norm", "rms_norm"}) {
    expect_backward_is_derivative(op, {});
    expect_backward_is_derivative(op,
                                  {{"zero_centered", "true"}, {"beta", "true"}, {"residual", "true"}, {"eps", "0.1"}});
    expect_backward_is_derivative(op, {{"gamma", "false"}, {"dims", "2"}});
    expect_backward_is_derivative("norm_linear", {{"norm", op}, {"features", "2"}});
  }
}

TEST(Backward, IsTheDerivativeOfEachLoss) {
  expect_backward_is_derivative("log_softmax", {});
  for (const char* reduction : {"mean", "sum", "none"}) {
    expect_backward_is_derivative("cross_entropy", {{"reduction", reduction}, {"weight", "true"}});
    expect_backward_is_derivative("cross_entropy", {{"reduction", reduction},
                                                    {"weight", "true"},
                                                    {"label_smoothing", "0.2"},
                                                    {"softcap", "1.5"},
                                                    {"z_loss", "0.1"}});
  }
}

}  // namespace
}  // namespace normcheck
