#include <span>

#include "common/scales.h"
#include "specimens/steps.h"

namespace impls::specimens {
namespace {

float amax_of(const Steps& steps, std::span<const float> values) {
  float amax = 0;
  for (const float value : values) amax = std::max(amax, steps.is(Trait::amax_of_positives) ? value : std::abs(value));
  return amax;
}

float scale_at(const Steps& steps, const View& scale, Scaling scaling, int64_t row, int64_t col) {
  const float value = scale.get(scaling >= Scaling::per_row ? row : 0, scaling >= Scaling::mx ? col / kMxBlock : 0);
  return steps.is(Trait::scale_inverted) ? 1 / value : steps.pass_on(Type::bf16, value, Trait::narrow_scale);
}

void write_scales(const Steps& steps, Scaling scaling, const std::vector<Floats>& rows) {
  const Type codes = steps["y"].type;
  const View scale = steps["scale"];
  float amax = 0;
  for (int64_t row = 0; row < steps.rows; ++row) {
    const std::span values(rows[row]);
    amax = std::max(amax, amax_of(steps, values));
    if (scaling == Scaling::per_row) scale.set(row, 0, row_scale(amax_of(steps, values), codes));
    for (int64_t start = 0; scaling >= Scaling::mx && start < steps.cols; start += kMxBlock) {
      const float largest = amax_of(steps, values.subspan(start, std::min<int64_t>(kMxBlock, steps.cols - start)));
      scale.set(
          row, start / kMxBlock,
          block_scale(block_scale_code(largest, codes, steps.is(Trait::mx_rounds_down) ? Scaling::mx_floor : scaling)));
    }
  }
  if (!steps.is(Trait::amax_unwritten)) steps.write("amax", 0, {amax});
  if (scaling == Scaling::current) scale.set(0, 0, tensor_scale(amax, codes, 1));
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
  const Scaling scaling = scaling_of(steps);
  write_scales(steps, scaling, rows);
  const View scale = steps["y_scale"] ? steps["y_scale"] : steps["scale"];
  const Narrowing how{steps.is(Trait::zero_point_lost) ? 0 : static_cast<float>(steps.number("y_zero")),
                      steps.text("saturate") != "false" && !steps.is(Trait::no_saturation)};
  for (int64_t row = 0; row < steps.rows; ++row) {
    Floats codes = rows[row];
    for (int64_t col = 0; col < steps.cols; ++col) {
      const float step = scale_at(steps, scale, scaling, row, col);
      codes[col] = steps.is(Trait::reciprocal_scale) && step >= FLT_MIN ? codes[col] * (1 / step) : codes[col] / step;
      if (steps.is(Trait::clamp_at_448)) codes[col] = std::clamp(codes[col], -448.0F, 448.0F);
    }
    steps.write("y", row, codes, how);
  }
}

void quantize(const Steps& steps) {
  std::vector<Floats> rows;
  for (int64_t row = 0; row < steps.rows; ++row) rows.push_back(steps.read("x", row));
  write_codes(steps, rows);
}

void dequantize(const Steps& steps) {
  const Scaling scaling = scaling_of(steps);
  const View scale = steps["scale"];
  for (int64_t row = 0; row < steps.rows; ++row) {
    Floats y = steps.read("x", row);
    for (int64_t col = 0; col < steps.cols; ++col) y[col] *= scale_at(steps, scale, scaling, row, col);
    steps.write("y", row, y);
  }
}

}  // namespace impls::specimens
