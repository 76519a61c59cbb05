#include "reference/operators/codes/quantizer.h"

#include <utility>

#include "support/input_error.h"

namespace normcheck {

void Quantizer::Amax::include(const Amax& other) {
  // std::max keeps its first argument where the second is NaN.
  const auto larger = [](Range a, Range b) { return Range{std::max(a.low, b.low), std::max(a.high, b.high)}; };
  *this = {std::max(value, other.value), larger(allowed, other.allowed), larger(sound, other.sound),
           joint(status, other.status)};
}

BoundedScalar Quantizer::Amax::bounded() const {
  if (std::isinf(value)) return {value, 0, 0, status};
  return {value, std::max(sound.high - allowed.high, allowed.low - sound.low),
          std::max(allowed.high - value, value - allowed.low), status};
}

Quantizer::Amax Quantizer::amax_of(const Bounded& y, Eigen::Index start, Eigen::Index count) {
  Amax amax{.status = y.status};
  for (Eigen::Index i = start; i < start + count; ++i) {
    const double size = std::abs(y.value[i]);
    const double allowance = y.allowance.size() == 0 ? 0 : y.allowance[i];
    const double slack = allowance + y.error[i];
    if (size + slack <= amax.sound.low) continue;
    // Libraries differ on whether a NaN spreads to the scale.
    amax.include({size,
                  {size - allowance, size + allowance},
                  {size - slack, size + slack},
                  std::isnan(size) ? BoundStatus::tainted : BoundStatus::decided});
  }
  if (y.status == BoundStatus::tainted) amax.allowed.low = amax.sound.low = 0;  // the kernel may have NaN throughout
  return amax;
}

template <class Function>
Quantizer::Amax Quantizer::Amax::through(Function function) const {
  const auto image = [&](Range range) {
    const double from = function(std::max(range.low, 0.0));
    const double to = function(range.high);
    return Range{std::min(from, to), std::max(from, to)};
  };
  return {function(value), image(allowed), image(sound), status};
}

Quantizer::Quantizer(const Problem& problem, Inputs& inputs) : rule_(problem), inputs_(inputs) {
  const Tensors tensors = problem.op().tensors(problem);
  const Tensor& scales = require_named(tensors, "tensor", "scale");
  if (rule_.groups.rows != 0) groups_.resize(scales.cols * (rule_.groups.kind == Scaling::per_block ? scales.rows : 1));
}

// As it is stored.
BoundedScalar Quantizer::scale(const Amax& amax) const {
  constexpr double kNearUnderflow = 0x1p-100;
  if (rule_.infinite_scale > 0 && std::isinf(amax.value)) return {rule_.infinite_scale, 0, 0, amax.status};
  if (rule_.zero_scale > 0 && amax.value == 0 && amax.sound.high < kNearUnderflow)
    return {rule_.zero_scale, 0, 0, amax.status};

  if (rule_.may_clamp_non_finite && std::isinf(amax.value))
    return {0x1p127, 0, 0, joint(amax.status, BoundStatus::tainted)};
  if (rule_.may_clamp_non_finite && amax.status == BoundStatus::tainted) return {0x1p127, kInfinity, 0, amax.status};

  BoundedScalar scale;
  if (rule_.power != PowerOfTwo::none || rule_.narrow != nullptr) {
    scale = rounded_scale(amax);
  } else {
    scale = amax.through([&](double size) { return rule_.as_stored(rule_.scale(size)); }).bounded();
    scale.error += 3 * u * scale.value;  // 1 / max and its product; the inversion, where a multiplier is kept
  }
  if (rule_.may_give_nan && std::isinf(amax.value)) scale.status = joint(scale.status, BoundStatus::tainted);
  // The kernel may see an amax of 0, or its multiplier may overflow.
  if ((rule_.zero_scale > 0 && amax.sound.low < kNearUnderflow) ||
      (rule_.is_reciprocal && amax.sound.high > 0 && rule_.scale(amax.sound.low) < kFlush))
    return {std::isfinite(scale.value) ? scale.value : format("f32").highest, kInfinity, 0, amax.status};
  return scale;
}

// Such a scale moves in steps, so it must be one of those that the range of its amax leads to.
BoundedScalar Quantizer::rounded_scale(const Amax& amax) const {
  const bool divides = rule_.power == PowerOfTwo::rceil || rule_.power == PowerOfTwo::none;
  const double slip = divides ? 2 * u : 0;  // 1 / max and its product
  // An ulp of log2(scale) can hide that the scale lies just above a power of two.
  const double exponent = std::min(std::abs(std::log2(rule_.scale(amax.value))), 128.0);
  const double hidden = rule_.power == PowerOfTwo::rceil && rule_.takes_logarithm ? 2 * u * exponent : 0;
  const double from = rule_.as_stored(rule_.scale(amax.sound.low * (1 - slip - hidden)));
  const double to = rule_.as_stored(rule_.scale(amax.sound.high * (1 + slip)));
  if (std::isinf(from) != std::isinf(to)) return {std::min(from, to), kAnything, 0, amax.status};
  return {(from + to) / 2, 0, from == to ? 0 : std::abs(to - from) / 2, amax.status};
}

// The value of an NVFP4 group's scale, which its Coding takes to a code.
BoundedScalar Quantizer::scale_code(const Amax& amax) const {
  BoundedScalar scale = amax.through([&](double size) { return rule_.clamped(size) / rule_.limit; }).bounded();
  if (std::isfinite(scale.value)) scale.error += 3 * u * scale.value;  // 1 / max, good to an ulp, and its product
  return scale;
}

void Quantizer::add(Bounded y, int64_t row, const Sink& sink) {
  inputs_.before_amax(row, {y.value.data(), y.value.data() + y.value.size()});
  if (row == 0) amax_ = {};  // the rows come again with their full bounds, and the screen's must not linger
  const Grouping& groups = rule_.groups;
  const Eigen::Index width = y.value.size();
  const Eigen::Index step = groups.cols == 0 ? width : groups.cols;
  const bool spans_rows = groups.kind == Scaling::per_block;
  auto group = groups_.begin() + (spans_rows ? row / groups.rows * ((width + step - 1) / step) : 0);
  for (Eigen::Index start = 0; start < width; start += step) {
    const Amax amax = amax_of(y, start, std::min(step, width - start));
    amax_.include(amax);
    if (!groups_.empty()) group++->include(amax);
  }
  if (groups.rows != 0 && !spans_rows) give_scales(sink);
}

void Quantizer::give_scales(const Sink& sink) {
  const Eigen::Index count = std::ssize(groups_);
  Bounded scales{Array(count), Array(count), Array(count)};
  for (Eigen::Index i = 0; i < count; ++i) {
    const Amax amax = std::exchange(groups_[i], {});
    const BoundedScalar one = rule_.groups.is_nvfp4() ? scale_code(amax) : scale(amax);
    std::tie(scales.value[i], scales.error[i], scales.allowance[i]) = std::tie(one.value, one.error, one.allowance);
    scales.status = joint(scales.status, one.status);
  }
  sink("scale", scales.expected());
}

void Quantizer::finish(const Sink& sink) {
  const Scaling kind = rule_.groups.kind;
  if (kind < Scaling::per_row) sink("amax", amax_.bounded().expected());
  if (kind == Scaling::current) sink("scale", scale(amax_).expected());
  if (kind == Scaling::nvfp4) sink("global_scale", scale(amax_).expected());
  if (kind == Scaling::per_block && !groups_.empty()) give_scales(sink);
  if (kind == Scaling::delayed) step_history(sink);
}

// This step's amax goes in at the front, the oldest drops out, and the next scale follows from what is left.
void Quantizer::step_history(const Sink& sink) {
  const auto past = view(inputs_.read("history", 0));
  Bounded history = Bounded::exactly(Array::Zero(past.size()));
  history.value.tail(past.size() - 1) = past.head(past.size() - 1);

  Amax chosen = amax_;
  const double earlier = rule_.amax_of(span_of(history.value));
  chosen.include({earlier, {earlier, earlier}, {earlier, earlier}});
  // An amax that gives no scale leaves the old one standing.
  rule_.zero_scale = rule_.amax_floor > 0 || rule_.scale_floor > 0 ? 0 : inputs_.read("scale", 0)[0];
  rule_.infinite_scale = inputs_.read("scale", 0)[0];
  sink("scale_out", scale(chosen).expected());

  history.value[0] = amax_.value;
  history.error[0] = amax_.bounded().error;
  history.allowance = Array::Zero(past.size());
  history.allowance[0] = amax_.bounded().allowance;
  history.status = amax_.status;
  sink("history_out", history.expected());
}

}  // namespace normcheck
