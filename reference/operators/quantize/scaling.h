// The ways in which a scale comes about, where value = code x scale: their options, tensors and rules.
#pragma once

#include "reference/description/operator.h"

namespace normcheck {

inline std::vector<std::string> code_types() { return {"e4m3", "e5m2", "i8"}; }
inline constexpr int64_t kMxBlock = 32;

enum class Scaling { given, delayed, current, per_row, mx, mx_floor };

Options scaling_options();
bool has_scaled_output(const Problem& problem);
bool scales_by_all_rows(const Problem& problem);
// y, and whichever of scale, amax, history, history_out and scale_out the scaling has.
Tensors scaled_output_tensors(const Problem& problem);
// The scale tensor alone, neither input nor output yet.
Tensor scale_tensor(const Problem& problem);

struct ScalingRule {
  explicit ScalingRule(const Problem& problem);

  // The scale for values up to `amax`. It never falls as amax grows.
  [[nodiscard]] double scale(double amax) const;
  // The amax that delayed scaling takes from its history, which has the newest first.
  [[nodiscard]] double amax_of(std::span<const double> history) const;

  Scaling kind;
  const Format* codes;
  int margin;
  bool from_newest;
};

Scaling scaling_of(const Problem& problem);

}  // namespace normcheck
