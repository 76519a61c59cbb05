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

struct Targets {
  explicit Targets(const Steps& steps)
      : weight(steps.read("weight", 0, 1)), per_row(steps.text("reduction") == "none") {
    for (int64_t row = 0; row < steps.rows; ++row) {
      classes.push_back(
          target_class(steps["target"], row, steps.cols, static_cast<int64_t>(steps.number("ignore_index"))));
      divisor += classes[row] >= 0 ? weight[classes[row]] : static_cast<float>(steps.is(Trait::ignored_rows_counted));
    }
    if (steps.text("reduction") != "mean") divisor = 1;
  }

  Floats weight;
  bool per_row;
  std::vector<int64_t> classes;
  float divisor = 0;
};

float through_cast(const Steps& steps, float value) {
  return steps.pass_on(steps.type("cast"), steps.pass_on(steps.dtype, value));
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
  const Targets targets(steps);
  float total = 0;
  for (int64_t row = 0; row < steps.rows; ++row) {
    const int64_t target = targets.classes[row];
    const Floats logp = logp_of(steps, steps.read("logits", row));
    const float loss = target < 0 ? 0 : -targets.weight[target] * through_cast(steps, logp[target]);
    if (targets.per_row) steps.write("loss", row, {loss});
    steps.accumulate(total, row, loss);
  }
  if (!targets.per_row) steps.write("loss", 0, {total / targets.divisor});
}

// Only the mixed-precision form may store what passes between the two halves of this.
void cross_entropy_backward(const Steps& steps) {
  const Targets targets(steps);
  const bool mixed = steps.type("cast") != steps.dtype;
  for (int64_t row = 0; row < steps.rows; ++row) {
    Floats logp = logp_of(steps, steps.read("logits", row));
    for (float& value : logp) value = mixed ? steps.pass_on(steps.dtype, value) : value;
    Floats dlogp(logp.size());
    if (const int64_t target = targets.classes[row]; target >= 0) {
      const float dloss = steps.is(Trait::dloss_ignored) ? 1 : steps.read("dloss", targets.per_row ? row : 0)[0];
      dlogp[target] = -dloss * targets.weight[target] / targets.divisor;
      if (mixed) dlogp[target] = through_cast(steps, dlogp[target]);
    }
    steps.write("dlogits", row, gradient(steps, logp, dlogp));
  }
}

}  // namespace impls::specimens
