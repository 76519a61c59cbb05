#include "specimens/steps.h"

namespace impls::specimens {
namespace {

float exponential(const Steps& steps, float x) {
  return steps.is(Trait::coarse_exp) ? to_12_bits(std::exp(x)) : std::exp(x);
}

// The maximum, and the sum of exponentials beside it.
std::pair<float, float> in_one_pass(const Steps& steps, const Floats& x) {
  float max = -INFINITY;
  float sum = 0;
  for (const float value : x) {
    if (value == -INFINITY && !steps.is(Trait::unguarded_infinity)) continue;
    const float raised = std::max(max, value);
    sum = sum * std::exp(max - raised) + std::exp(value - raised);
    max = raised;
  }
  return {max, sum};
}

Floats logp_of(const Steps& steps, Floats x) {
  if (steps.is(Trait::online)) {
    const auto [max, sum] = in_one_pass(steps, x);
    for (float& value : x) value -= max + std::log(sum);
    return x;
  }
  float max = steps.is(Trait::no_max_subtraction) ? 0 : *std::max_element(x.begin(), x.end());
  if (steps.is(Trait::max_from_zero)) max = std::max(max, 0.0F);
  Floats terms = x;
  for (float& term : terms) term = exponential(steps, term - max);
  const auto stored = [&](float value) { return steps.pass_on(steps.dtype, value, Trait::narrow_log_sum); };
  const float log_sum = stored(std::log(stored(steps.sum(terms))));
  for (float& value : x) value = (value - max) - log_sum;
  return x;
}

Floats gradient(const Steps& steps, const Floats& logp, Floats dy) {
  const float total = steps.is(Trait::sum_of_dy_lost) ? 1 : steps.sum(dy);
  for (size_t i = 0; i < dy.size(); ++i) dy[i] = steps.multiply_add(-exponential(steps, logp[i]), total, dy[i]);
  return dy;
}

struct Targets {
  explicit Targets(const Steps& steps)
      : weight(steps.read(steps.is(Trait::weights_lost) ? "" : "weight", 0, 1)),
        per_row(steps.text("reduction") == "none") {
    for (int64_t row = 0; row < steps.rows; ++row) {
      classes.push_back(
          target_class(steps["target"], row, steps.cols, static_cast<int64_t>(steps.number("ignore_index"))));
      divisor += classes[row] >= 0 ? (steps.is(Trait::mean_over_count) ? 1 : weight[classes[row]])
                                   : static_cast<float>(steps.is(Trait::ignored_rows_counted));
    }
    if (steps.is(Trait::f16_count) && steps.dtype == Type::f16 && divisor > 65504) divisor = INFINITY;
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
    for (float& value : logp)
      value = steps.pass_on(steps.dtype, value, mixed ? Trait::stores_steps : Trait::stores_logp);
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
