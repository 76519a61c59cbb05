// How a scale follows from amax. Libraries differ at the edges, so a kernel declares its rule, as options built in.
#pragma once

#include "reference/operators/codes/scaling.h"

namespace normcheck {

// The ways to a power of two, by torchao's names.
enum class PowerOfTwo { none, rceil, floor, ceil, even };

struct ScaleRule {
  explicit ScaleRule(const Problem& problem);

  [[nodiscard]] double clamped(double amax) const { return std::max(std::min(amax, amax_ceiling), amax_floor); }
  // The f32 or MX scale for values up to `amax`, were there no zero_scale and no infinite_scale. It never falls as amax
  // grows.
  [[nodiscard]] double scale(double amax) const;
  [[nodiscard]] double as_stored(double scale) const { return is_reciprocal ? 1 / scale : scale; }
  // The amax that delayed scaling takes from its history, which has the newest first.
  [[nodiscard]] double amax_of(std::span<const double> history) const;

  Grouping groups;
  const Format* codes;
  double limit;         // the code that amax is taken to
  bool clamps = false;  // at that limit, and not only at the type's
  double amax_floor = 0;
  double amax_ceiling = kInfinity;
  double scale_floor = 0;
  double zero_scale = 0;  // what is stored where amax is 0; if this is 0, the formula holds there too
  double infinite_scale = 0;
  bool may_give_nan = false;          // where amax is infinite
  bool may_clamp_non_finite = false;  // to 2^127, as one does that rounds up by the bits
  PowerOfTwo power = PowerOfTwo::none;
  bool takes_logarithm = false;    // rceil may go by log2 in f32, and not by the bits
  const Format* narrow = nullptr;  // the 16-bit type that the scale is computed in
  bool is_reciprocal;
  int margin;
  bool from_newest;
};

struct ScalePreset {
  std::string_view name;
  std::string_view whose;
  void (*apply)(ScaleRule&, const Problem&);
};

// The default comes first.
std::span<const ScalePreset> scale_presets();
Options scale_rule_options();
Option reciprocal_option();

// What kernels commonly declare beside a preset, starting with nothing.
std::vector<Settings> scale_rule_variations();

}  // namespace normcheck
