// Each gradient against central differences of its forward pass.
#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "reference/operators/norm/formula.h"
#include "reference/operators/softmax/formula.h"
#include "reference/operators/testing.h"

namespace normcheck {
namespace {

// With 168 bits and a step of 2^-56, a difference is good to some 30 digits.
template <class Forward>
void expect_gradient(const Row<Exact>& gradient, Row<Exact> at, const Row<Exact>& dy, Forward forward) {
  const Exact step = 0x1p-56;
  for (Eigen::Index i = 0; i < at.size(); ++i) {
    at[i] += step;
    const Exact above = (forward(at) * dy).sum();
    at[i] -= step + step;
    const Exact below = (forward(at) * dy).sum();
    at[i] += step;
    EXPECT_LT(std::abs(static_cast<double>((above - below) / (step + step) - gradient[i])), 1e-28) << i;
  }
}

Row<Exact> exact_row(std::initializer_list<double> values) { return as<Exact>(Array(view(values))); }

TEST(Formula, NormGradientsAreDerivatives) {
  const Row<Exact> x = exact_row({0.3, -1.7, 2.9, 0.01, 5});
  const Row<Exact> gain = exact_row({1.1, -0.4, 0.7, 2, 0.2});
  const Row<Exact> beta = exact_row({0.5, 0, -1, 3, 1});
  const Row<Exact> dy = exact_row({-0.6, 0.8, 1.9, 0.1, -2});
  const Exact eps = 0.01;
  for (const bool centred : {true, false}) {
    const Normalized<Exact> row = normalize(x, eps, centred);
    expect_gradient(norm_gradient<Exact>(row, dy * gain, centred), x, dy,
                    [&](const Row<Exact>& at) { return affine(normalize(at, eps, centred).xhat, gain, beta); });
    expect_gradient(dy * row.xhat, gain, dy, [&](const Row<Exact>& at) { return affine(row.xhat, at, beta); });
    expect_gradient(dy, beta, dy, [&](const Row<Exact>& at) { return affine(row.xhat, gain, at); });
  }
}

TEST(Formula, LogSoftmaxGradientIsADerivative) {
  const Row<Exact> x = exact_row({0.3, -1.7, 2.9, 0.01});
  const Row<Exact> dy = exact_row({-0.6, 0.8, 1.9, 0.1});
  expect_gradient(log_softmax_gradient(log_softmax(x), dy), x, dy, log_softmax<Exact>);
}

// The same through whole operators, with their options. Values are multiples of 2^-10, so that their sums fit an f32.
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
