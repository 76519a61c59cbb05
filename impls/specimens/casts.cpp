#include <span>

#include "common/scales.h"
#include "specimens/steps.h"

namespace impls::specimens {
namespace {

float amax_of(const Steps& steps, std::span<const float> values) {
  float amax = 0;
  if (steps.is(Trait::amax_of_4096)) values = values.first(std::min<size_t>(values.size(), 4096));
  for (const float value : values) amax = std::max(amax, steps.is(Trait::amax_of_positives) ? value : std::abs(value));
  return amax;
}

// The scales of a call, and which values share one.
class Scales {
 public:
  explicit Scales(const Steps& steps)
      : steps_(steps),
        view_(steps["y_scale"] ? steps["y_scale"] : steps["scale"]),
        global_(steps["global_scale"]),
        codes_(steps["y"].type),
        scaling_(scaling_of(steps)),
        width_(group_size_of(steps)),
        height_(scaling_ < Scaling::per_row      ? steps.rows
                : scaling_ == Scaling::per_block ? width_
                                                 : 1) {}

  // What one step of this element's code is worth.
  [[nodiscard]] float at(int64_t row, int64_t col) const {
    const int64_t index = steps_.is(Trait::scales_transposed) ? col / width_ * view_.rows + row / height_
                                                              : row / height_ * view_.cols + col / width_;
    const float value = unrounded_.empty() ? view_.get(0, index) * (global_ ? global_.get() : 1) : unrounded_[index];
    return steps_.is(Trait::scale_inverted) ? 1 / value : steps_.pass_on(Type::bf16, value, Trait::narrow_scale);
  }

  // Those of rows, groups and blocks.
  void write(const std::vector<Floats>& rows) {
    for (int64_t band = 0; scaling_ >= Scaling::per_row && band < view_.rows; ++band) {
      for (int64_t group = 0; group < view_.cols; ++group) {
        const float scale = scale_for(amax_at(rows, band, group));
        view_.set(band, group, scale);
        if (global_ && steps_.is(Trait::scale_code_unrounded)) unrounded_.push_back(scale * global_.get());
      }
    }
  }

 private:
  [[nodiscard]] float amax_at(const std::vector<Floats>& rows, int64_t band, int64_t group) const {
    // Such a kernel gives a partial group the scale of the last whole one.
    if (steps_.is(Trait::partial_group_skipped) && group > 0 && group == steps_.cols / width_) --group;
    const int64_t end = std::min(band * height_ + (steps_.is(Trait::scale_of_first_row) ? 1 : height_), steps_.rows);
    const int64_t count = std::min(width_, steps_.cols - group * width_);
    float amax = 0;
    for (int64_t row = band * height_; row < end; ++row)
      amax = std::max(amax, amax_of(steps_, std::span(rows[row]).subspan(group * width_, count)));
    return amax;
  }

  [[nodiscard]] float scale_for(float amax) const {
    if (scaling_ >= Scaling::mx)
      return block_scale(
          block_scale_code(amax, codes_, steps_.is(Trait::mx_rounds_down) ? Scaling::mx_floor : scaling_));
    if (global_) return amax / highest_code(codes_) / global_.get();
    if (steps_.is(Trait::floor_of_deepgemm) && scaling_ != Scaling::per_row)
      return std::max(amax, 1e-4F) / highest_code(codes_);
    return row_scale(amax, codes_);
  }

  const Steps& steps_;
  View view_;
  View global_;
  Type codes_;
  Scaling scaling_;
  int64_t width_;
  int64_t height_;
  Floats unrounded_;
};

// amax, and the scales that come from it.
void write_tensor_scales(const Steps& steps, const std::vector<Floats>& rows) {
  const Scaling scaling = scaling_of(steps);
  const Type codes = steps["y"].type;
  const View scale = steps["scale"];
  float amax = 0;
  for (const Floats& values : rows) amax = std::max(amax, amax_of(steps, values));
  if (!steps.is(Trait::amax_unwritten)) steps.write("amax", 0, {amax});
  if (scaling == Scaling::current) scale.set(0, 0, tensor_scale(amax, codes, 1));
  if (scaling == Scaling::nvfp4) steps["global_scale"].set(0, 0, global_scale(amax, codes));
  if (scaling != Scaling::delayed) return;

  Floats history = steps.read("history");
  if (!steps.is(Trait::history_not_rolled)) std::rotate(history.rbegin(), history.rbegin() + 1, history.rend());
  history[0] = amax;
  steps.write("history_out", 0, history);
  if (steps.is(Trait::stale_scale)) history = steps.read("history");
  const float chosen = steps.text("amax_from") == "newest" ? history[0] : amax_of(steps, history);
  const int margin = steps.is(Trait::margin_ignored) ? 0 : static_cast<int>(steps.number("margin"));
  steps.write("scale_out", 0, {tensor_scale(chosen, codes, scale.get(), margin)});
}

}  // namespace

void write_codes(const Steps& steps, const std::vector<Floats>& rows) {
  write_tensor_scales(steps, rows);
  Scales scales(steps);
  scales.write(rows);
  const Narrowing how{steps.is(Trait::zero_point_lost) ? 0 : static_cast<float>(steps.number("y_zero")),
                      steps.text("saturate") != "false" && !steps.is(Trait::no_saturation)};
  for (int64_t row = 0; row < steps.rows; ++row) {
    Floats codes = rows[row];
    for (int64_t col = 0; col < steps.cols; ++col) {
      const float step = scales.at(row, col);
      codes[col] = steps.is(Trait::reciprocal_scale) && step >= FLT_MIN ? codes[col] * (1 / step) : codes[col] / step;
      if (step == 0) codes[col] = 0;  // an NVFP4 scale may underflow
      if (steps.is(Trait::clamp_at_448)) codes[col] = std::clamp(codes[col], -448.0F, 448.0F);
    }
    steps.write("y", row, codes, how);
  }
}

void quantize(const Steps& steps) {
  std::vector<Floats> rows(steps.rows);
  for (int64_t row = 0; row < steps.rows; ++row) rows[row] = steps.read("x", row);
  write_codes(steps, rows);
}

void dequantize(const Steps& steps) {
  const Scales scales(steps);
  const float zero = steps.is(Trait::zero_point_lost) ? 0 : static_cast<float>(steps.number("x_zero"));
  for (int64_t row = 0; row < steps.rows; ++row) {
    Floats y = steps.read("x", row);
    for (int64_t col = 0; col < steps.cols; ++col) y[col] = (y[col] - zero) * scales.at(row, col);
    steps.write("y", row, y);
  }
}

}  // namespace impls::specimens
