#include "reference/operators/quantize/quantizer.h"

#include "reference/description/tap.h"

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

BoundedScalar Quantizer::scale(const Amax& amax) const {
  const auto scales = [&](Range range) { return Range{rule_.scale(range.low), rule_.scale(range.high)}; };
  BoundedScalar scale = Amax{rule_.scale(amax.value), scales(amax.allowed), scales(amax.sound), amax.status}.bounded();
  scale.error += 3 * u * scale.value;  // 1 / max and its product; the inversion, where a multiplier is kept
  return scale;
}

// An amax of zero or infinity gives no scale, so the fallback stands.
BoundedScalar Quantizer::tensor_scale(const Amax& amax, double fallback) const {
  constexpr double kNearUnderflow = 0x1p-100;
  if (std::isinf(amax.value) || (amax.value == 0 && amax.sound.high < kNearUnderflow))
    return {fallback, 0, 0, amax.status};
  BoundedScalar bounded = scale(amax);
  if (amax.sound.low < kNearUnderflow) bounded.status = joint(bounded.status, BoundStatus::too_wide);
  return bounded;
}

void Quantizer::add(Bounded y, int64_t row, const Sink& sink) {
  y.value = tapped<double>(inputs_, Step::amax_source, row, std::move(y.value), {});
  if (rule_.kind >= Scaling::mx) {
    add_blocks(y, sink);
  } else if (rule_.kind == Scaling::per_row) {
    sink("scale", scale(amax_of(y, 0, y.value.size())).expected());
  } else {
    amax_.include(amax_of(y, 0, y.value.size()));
  }
}

// A scale is a power of two, so it must be one of those that the range of its amax leads to.
void Quantizer::add_blocks(const Bounded& y, const Sink& sink) const {
  const Eigen::Index blocks = (y.value.size() + kMxBlock - 1) / kMxBlock;
  const double slip = rule_.kind == Scaling::mx ? 2 * u : 0;  // 1 / max and its product
  Bounded scales{Array(blocks), Array::Zero(blocks), Array(blocks)};
  for (Eigen::Index block = 0; block < blocks; ++block) {
    const Amax amax = amax_of(y, block * kMxBlock, std::min(kMxBlock, y.value.size() - block * kMxBlock));
    const double low = rule_.scale(amax.sound.low * (1 - slip));
    const double high = rule_.scale(amax.sound.high * (1 + slip));
    scales.value[block] = (low + high) / 2;
    scales.allowance[block] = (high - low) / 2;
    scales.status = joint(scales.status, amax.status);
  }
  sink("scale", scales.expected());
}

void Quantizer::finish(const Sink& sink) {
  if (rule_.kind >= Scaling::per_row) return;
  sink("amax", amax_.bounded().expected());
  if (rule_.kind == Scaling::current) sink("scale", tensor_scale(amax_, 1).expected());
  if (rule_.kind == Scaling::delayed) step_history(sink);
}

// This step's amax goes in at the front, the oldest drops out, and the next scale follows from what is left.
void Quantizer::step_history(const Sink& sink) {
  const auto past = view(inputs_.read("history", 0));
  Bounded history = Bounded::exactly(Array::Zero(past.size()));
  history.value.tail(past.size() - 1) = past.head(past.size() - 1);

  Amax chosen = amax_;
  const double earlier = rule_.amax_of(span_of(history.value));
  chosen.include({earlier, {earlier, earlier}, {earlier, earlier}});
  sink("scale_out", tensor_scale(chosen, inputs_.read("scale", 0)[0]).expected());

  history.value[0] = amax_.value;
  history.error[0] = amax_.bounded().error;
  history.allowance = Array::Zero(past.size());
  history.allowance[0] = amax_.bounded().allowance;
  history.status = amax_.status;
  sink("history_out", history.expected());
}

}  // namespace normcheck
