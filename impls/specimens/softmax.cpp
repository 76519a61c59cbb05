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
  if (steps.is(Trait::max_from_minus_1e4)) max = std::max(max, -1e4F);
  // An online softmax in blocks of 512, whose first block has no finite maximum.
  if (steps.is(Trait::unguarded_blocks) &&
      *std::max_element(x.begin(), x.begin() + std::min<int64_t>(steps.cols, 512)) == -INFINITY)
    max = NAN;
  Floats terms = x;
  for (float& term : terms) term = exponential(steps, term - max);
  const auto stored = [&](float value) { return steps.pass_on(steps.dtype, value, Trait::narrow_log_sum); };
  const float log_sum = stored(std::log(stored(steps.sum(terms))));
  for (float& value : x) value = (value - max) - log_sum;
  return x;
}

Floats probabilities(const Steps& steps, Floats x) {
  const auto [max, running_sum] = in_one_pass(steps, x);
  for (float& value : x) value = exponential(steps, value - max);
  const float sum = steps.is(Trait::online) ? running_sum : steps.sum(x);
  for (float& value : x) value = steps.is(Trait::divides) ? value / sum : value * (1 / sum);
  return x;
}

Floats gradient(const Steps& steps, const Floats& logp, Floats dy, float dlse = 0) {
  const float total = steps.is(Trait::sum_of_dy_lost) ? 1 : steps.sum(dy) - dlse;
  for (size_t i = 0; i < dy.size(); ++i) dy[i] = steps.multiply_add(-exponential(steps, logp[i]), total, dy[i]);
  return dy;
}

struct Targets {
  explicit Targets(const Steps& steps)
      : weight(steps.read(steps.is(Trait::weights_lost) ? "" : "weight", 0, 1)),
        per_row(steps.text("reduction") == "none"),
        smoothing(static_cast<float>(steps.is(Trait::smoothing_lost) ? 0 : steps.number("label_smoothing"))),
        z_loss(static_cast<float>(steps.is(Trait::z_loss_lost) ? 0 : steps.number("z_loss"))),
        spread(weight) {
    const auto n = static_cast<float>(steps.cols);
    if (steps.is(Trait::smoothing_spares_target) && n > 1) smoothing *= n / (n - 1);
    for (float& share : spread) share *= smoothing / n;
    for (int64_t row = 0; row < steps.rows; ++row) {
      classes.push_back(
          target_class(steps["target"], row, steps.cols, static_cast<int64_t>(steps.number("ignore_index"))));
      if (steps.is(Trait::first_1024_rows) && row >= 1024) classes.back() = -1;
      divisor += classes[row] >= 0 ? (steps.is(Trait::mean_over_count) ? 1 : weight[classes[row]])
                                   : static_cast<float>(steps.is(Trait::ignored_rows_counted));
      count += static_cast<float>(classes[row] >= 0 || steps.is(Trait::ignored_rows_counted));
    }
    if (steps.is(Trait::f16_count) && steps.dtype == Type::f16 && divisor > 65504) divisor = INFINITY;
    if (steps.text("reduction") != "mean") divisor = count = 1;
  }

  Floats weight;
  bool per_row;
  float smoothing;
  float z_loss;
  Floats spread;  // of the smoothing over the classes
  std::vector<int64_t> classes;
  float divisor = 0;
  float count = 0;  // which divides the z-loss
};

// One row of logits, after the cap.
struct Logits {
  Logits(const Steps& steps, int64_t row) : z(steps.read("logits", row)), slope(z.size(), 1) {
    const auto cap = static_cast<float>(steps.is(Trait::softcap_lost) ? 0 : steps.number("softcap"));
    const auto stored = [&](float value) { return steps.pass_on(steps.dtype, value, Trait::narrow_softcap); };
    for (size_t i = 0; i < z.size() && cap != 0; ++i) {
      const float a = stored(z[i] / cap);
      const float tanh = stored(steps.is(Trait::tanh_by_exp) ? 2 / (1 + std::exp(-2 * a)) - 1 : std::tanh(a));
      z[i] = stored(cap * tanh);
      if (!steps.is(Trait::softcap_slope_lost)) slope[i] = 1 - tanh * tanh;
    }
    logp = logp_of(steps, z);
    const auto top = std::ranges::max_element(z) - z.begin();
    lse = z[top] - logp[top];
  }

  Floats z;
  Floats slope;
  Floats logp;
  float lse;
};

float through_cast(const Steps& steps, float value) {
  return steps.pass_on(steps.type("cast"), steps.pass_on(steps.dtype, value));
}

float loss_of(const Steps& steps, const Targets& targets, Logits logits, int64_t target) {
  for (float& value : logits.logp) value = through_cast(steps, value);
  const float loss = -targets.weight[target] * logits.logp[target];
  if (targets.smoothing == 0) return loss;
  if (steps.is(Trait::smoothing_in_the_dtype) &&
      std::isinf(round_to(steps.dtype, steps.dot(targets.weight, logits.logp))))
    return INFINITY;
  return (1 - targets.smoothing) * loss +
         (steps.is(Trait::smooths_by_lse) ? logits.lse * steps.sum(targets.spread) - steps.dot(targets.spread, logits.z)
                                          : -steps.dot(targets.spread, logits.logp));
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

void softmax(const Steps& steps) {
  const auto scale = static_cast<float>(steps.is(Trait::scale_lost) ? 1 : steps.number("scale"));
  for (int64_t row = 0; row < steps.rows; ++row) {
    Floats y = steps.read("x", row);
    const Floats mask = steps.read("mask", row);
    const int64_t last = !steps.flag("causal") ? steps.cols : row % steps.cols + (steps.is(Trait::sees_ahead) ? 1 : 0);
    for (int64_t i = 0; i < steps.cols; ++i) y[i] = i > last ? -INFINITY : steps.multiply_add(y[i], scale, mask[i]);
    y = steps["y"] && steps["dy"] ? steps.read("y", row) : probabilities(steps, y);
    if (!steps["dy"]) {
      steps.write("y", row, y);
      continue;
    }
    Floats dx = steps.read("dy", row);
    const float along = steps.dot(dx, y);
    for (int64_t i = 0; i < steps.cols; ++i) dx[i] = scale * y[i] * (dx[i] - along);
    steps.write("dx", row, dx);
  }
}

void cross_entropy(const Steps& steps) {
  const Targets targets(steps);
  float total = 0;
  float z_total = 0;
  for (int64_t row = 0; row < steps.rows; ++row) {
    const int64_t target = targets.classes[row];
    const Logits logits(steps, row);
    const float loss = target < 0 ? 0 : loss_of(steps, targets, logits, target);
    const float z_loss = target < 0 || targets.z_loss == 0 ? 0 : targets.z_loss * logits.lse * logits.lse;
    if (targets.per_row) steps.write("loss", row, {loss + z_loss});
    steps.accumulate(total, row, loss);
    steps.accumulate(z_total, row, z_loss);
  }
  if (steps.is(Trait::f16_total) && steps.dtype == Type::f16 && total >= 65520) total = INFINITY;
  if (!targets.per_row) steps.write("loss", 0, {total / targets.divisor + z_total / targets.count});
}

// Only the mixed-precision form may store what passes between the two halves of this.
void cross_entropy_backward(const Steps& steps) {
  const Targets targets(steps);
  const bool mixed = steps.type("cast") != steps.dtype;
  const float z_factor = (steps.is(Trait::z_loss_halved) ? 1.0F : 2.0F) * targets.z_loss / targets.count;
  const Trait stores = mixed ? Trait::stores_steps : Trait::stores_logp;
  const bool is_late = steps.is(Trait::stores_before_dloss) && steps.dtype == Type::f16;
  const bool leaves_dloss_out = is_late || steps.is(Trait::dloss_ignored);
  const int64_t dloss_stride = targets.per_row && !steps.is(Trait::first_dloss_for_all) ? 1 : 0;
  for (int64_t row = 0; row < steps.rows; ++row) {
    Logits logits(steps, row);
    for (float& value : logits.logp) value = steps.pass_on(steps.dtype, value, stores);
    Floats dlogp(steps.cols);
    float dlse = 0;
    const float given = steps.read("dloss", row * dloss_stride)[0];
    if (const int64_t target = targets.classes[row]; target >= 0) {
      const float dloss = leaves_dloss_out ? 1 : given;
      std::ranges::transform(targets.spread, dlogp.begin(),
                             [&](float share) { return -dloss * share / targets.divisor; });
      dlogp[target] -= dloss * targets.weight[target] * (1 - targets.smoothing) / targets.divisor;
      if (mixed) std::ranges::transform(dlogp, dlogp.begin(), [&](float value) { return through_cast(steps, value); });
      if (targets.z_loss != 0) dlse = dloss * z_factor * logits.lse;
    }
    Floats dlogits = gradient(steps, logits.logp, dlogp, dlse);
    std::ranges::transform(dlogits, logits.slope, dlogits.begin(), std::multiplies());
    for (float& value : dlogits) value = is_late ? round_to(Type::f16, value) * given : value;
    steps.write("dlogits", row, dlogits);
  }
}

}  // namespace impls::specimens
