#include "specimens/steps.h"

namespace impls::specimens {
namespace {

float exponential(const Steps& steps, float x) {
  return steps.is(Trait::coarse_exp) ? round_to(Type::f16, std::exp(x)) : std::exp(x);
}

Floats logp_of(const Steps& steps, Floats x) {
  float max = -INFINITY;
  float sum = 0;
  if (steps.is(Trait::online)) {
    for (const float value : x) {
      if (value == -INFINITY) continue;
      const float raised = std::max(max, value);
      sum = sum * std::exp(max - raised) + std::exp(value - raised);
      max = raised;
    }
    max += std::log(sum);
    sum = 1;
  } else {
    max = steps.is(Trait::no_max_subtraction) ? 0 : *std::max_element(x.begin(), x.end());
    sum = steps.sum(x.size(), [&](size_t i) { return exponential(steps, x[i] - max); });
  }
  for (float& value : x) value = (value - max) - std::log(sum);
  return x;
}

Floats gradient(const Steps& steps, const Floats& logp, Floats dy) {
  const float total = steps.sum(dy.size(), [&](size_t i) { return dy[i]; });
  for (size_t i = 0; i < dy.size(); ++i) dy[i] -= exponential(steps, logp[i]) * total;
  return dy;
}

}  // namespace

void log_softmax(const Steps& steps) {
  for (int64_t row = 0; row < steps.rows; ++row) steps.write("y", row, logp_of(steps, steps.read("x", row)));
}

void log_softmax_backward(const Steps& steps) {
  for (int64_t row = 0; row < steps.rows; ++row) {
    const Floats logp = steps["y"] ? steps.read("y", row) : logp_of(steps, steps.read("x", row));
    steps.write("dx", row, gradient(steps, logp, steps.read("dy", row)));
  }
}

void cross_entropy(const Steps& steps) {
  const Floats weight = steps.read("weight", 0, 1);
  const bool per_row = steps.text("reduction") == "none";
  const bool backward(steps["dloss"]);
  std::vector<int64_t> targets;
  float divisor = 0;
  for (int64_t row = 0; row < steps.rows; ++row) {
    targets.push_back(
        target_class(steps["target"], row, steps.cols, static_cast<int64_t>(steps.number("ignore_index"))));
    divisor += targets[row] >= 0 ? weight[targets[row]] : static_cast<float>(steps.is(Trait::ignored_rows_counted));
  }
  if (steps.text("reduction") != "mean") divisor = 1;

  // Only the mixed-precision form may store what passes between the two halves of the backward pass.
  const auto pass_on = [&](float value) {
    return backward && steps.type("cast") == steps.dtype
               ? value
               : steps.pass_on(steps.type("cast"), steps.pass_on(steps.dtype, value));
  };
  float total = 0;
  for (int64_t row = 0; row < steps.rows; ++row) {
    const int64_t target = targets[row];
    Floats logp = logp_of(steps, steps.read("logits", row));
    if (backward) {
      for (float& value : logp) value = steps.type("cast") == steps.dtype ? value : steps.pass_on(steps.dtype, value);
      const float dloss = steps.is(Trait::dloss_ignored) ? 1 : steps.read("dloss", per_row ? row : 0)[0];
      Floats dlogp(logp.size());
      if (target >= 0) dlogp[target] = pass_on(-dloss * weight[target] / divisor);
      steps.write("dlogits", row, gradient(steps, logp, dlogp));
      continue;
    }
    const float loss = target < 0 ? 0 : -weight[target] * pass_on(logp[target]);
    if (per_row) steps.write("loss", row, {loss});
    steps.accumulate(total, row, loss);
  }
  if (!per_row) steps.write("loss", 0, {total / divisor});
}

}  // namespace impls::specimens
