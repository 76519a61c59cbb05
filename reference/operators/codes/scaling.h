// The ways in which a scale comes about, where value = code x scale: their options and tensors.
#pragma once

#include "reference/description/operator.h"

namespace normcheck {

inline std::vector<std::string> fp4_types() { return {"e2m1", "e2m1x2"}; }

enum class Scaling { given, delayed, current, per_row, per_group, per_block, nvfp4, nvfp4_given, mx, mx_floor };

// Which values share a scale.
struct Grouping {
  explicit Grouping(const Problem& problem);

  [[nodiscard]] bool is_mx() const { return kind >= Scaling::mx; }
  [[nodiscard]] bool is_nvfp4() const { return kind == Scaling::nvfp4 || kind == Scaling::nvfp4_given; }

  Scaling kind;
  int64_t cols = 0;  // 0 for a whole row
  int64_t rows = 0;  // 0 for all of them
};

// For an operator whose y is codes, or of one of these types.
Option y_type_option(const std::vector<std::string>& floats);
Options scaling_options();
// What dequantize has of those.
Options given_scaling_options();
Scaling scaling_of(const Problem& problem);
bool has_scaled_output(const Problem& problem);
bool scales_by_all_rows(const Problem& problem);
// Throws InputError for one that is no code.
void check_zero_points(const Problem& problem);
// y, and whichever of scale, global_scale, amax, history, history_out and scale_out the scaling has.
Tensors scaled_output_tensors(const Problem& problem, int64_t width);
// The scale tensor alone, neither input nor output yet.
Tensor scale_tensor(const Problem& problem, int64_t width);
// An input that holds the option `scale`.
Tensor given_scale_tensor(const std::string& name, const Problem& problem);

}  // namespace normcheck
