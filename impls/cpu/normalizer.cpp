#include "cpu/normalizer.h"

namespace impls::cpu {

Moments corrected_moments(SumPair deviations, size_t n, float mean) {
  const double share = 1 / static_cast<double>(n);
  const double variance = deviations.second * share;
  // The deviations are smaller than x, and so sum more accurately, only where the mean exceeds the spread.
  const double rest = static_cast<double>(mean) * mean > variance ? deviations.first * share : 0;
  return {mean, static_cast<float>(rest), std::max(variance - rest * rest, 0.0)};
}

Weights::Weights(const Call& call)
    : routines_(call.context<Routines>()),
      gamma_(call["gamma"]),
      beta_(call["beta"]),
      cast_(call.type("cast") == call.dtype ? Type::f32 : call.type("cast")),
      zero_centered_(call.flag("zero_centered") || call["shift"]),
      centred_(call.centred()),
      floats_(2, call.cols),
      narrowed_(1, call.cols, cast_) {
  std::fill_n(floats_[1], call.cols, -0.0F);  // stands in for beta, and changes no sum
}

void Weights::load(float factor, int64_t sample) {
  const int64_t cols = floats_.view.cols;
  if (!gamma_) std::fill_n(floats_[0], cols, factor);
  gain = gamma_ ? load_one(run_of(gamma_, sample, cols), zero_centered_ ? 1 : 0, factor, floats_[0]) : floats_[0];
  beta = beta_ ? load_one(run_of(beta_, sample, cols), 0, factor, floats_[1]) : centred_ ? floats_[1] : nullptr;
}

const float* Weights::load_one(const View& weight, float offset, float factor, float* spare) const {
  const float* values = as_floats(routines_, weight.data, weight.type, weight.cols, spare);
  if (cast_ != Type::f32) {
    routines_[cast_].narrow(values, weight.cols, 1, {narrowed_.view.data});
    values = as_floats(routines_, narrowed_.view.data, cast_, weight.cols, spare);
  }
  if (offset == 0 && factor == 1) return values;
  std::transform(values, values + weight.cols, spare, [=](float value) { return (value + offset) * factor; });
  return spare;
}

Normalizer::Normalizer(const Call& call, int workers)
    : routines(call.context<Routines>()),
      weights(call),
      cols(call.cols),
      centred(call.centred()),
      type(call.type(call["residual"] || call["residual_out"] ? "residual_type" : "cast")),
      share(call.text("eps_as").empty() ? 1 / static_cast<double>(cols) : 1),
      x_(call["x"] ? call["x"] : call["residual_out"]),
      residual_(call["residual"]),
      sum_(call["residual_out"]),
      eps_(call.text("eps_as") == "floor" ? 0 : call.number("eps")),
      floor_(call.text("eps_as") == "floor" ? call.number("eps") * call.number("eps") : 0),
      highest_rstd_(static_cast<float>(1 / std::sqrt(floor_))),
      rows_(workers, call.cols, type) {}

const void* Normalizer::row(int worker, int64_t index) const {
  void* changed = sum_ ? sum_.row(index) : rows_.view.row(worker);
  if (residual_) {
    if (type != x_.type) routines[x_.type].widen(x_.row(index), cols, static_cast<float*>(changed));
    routines[type].add(type != x_.type ? changed : x_.row(index), residual_.row(index), cols, changed);
  } else if (type != x_.type) {
    routines[type].narrow(x_.row<float>(index), cols, 1, {changed});
  } else {
    return x_.row(index);
  }
  return changed;
}

Normalizing Normalizer::with(const Statistics& statistics, int64_t index) const {
  return {statistics, weights.gain, weights.beta, next_row(x_, index)};
}

}  // namespace impls::cpu
