#include <numbers>

#include "specimens/steps.h"

namespace impls::specimens {

Activated activate(const Steps& steps, std::string_view name, float x) {
  if (!name.starts_with("gelu")) {
    const float s = steps.pass_on(Type::bf16, 1 / (1 + std::exp(-x)), Trait::narrow_sigmoid);
    if (name == "sigmoid") return {s, s * (1 - s)};
    return {x * s, steps.is(Trait::sigmoid_detached) ? s : s * (1 + x * (1 - s))};
  }
  constexpr float kRoot = std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;  // of 2 / pi
  if ((name == "gelu") != steps.is(Trait::other_gelu)) {
    const float share = 0.5F * (1 + std::erf(x / std::numbers::sqrt2_v<float>));
    return {x * share, share + x * (kRoot / 2) * std::exp(-x * x / 2)};
  }
  const float t = std::tanh(kRoot * (x + 0.044715F * x * x * x));
  return {0.5F * x * (1 + t), 0.5F * (1 + t) + 0.5F * x * (1 - t * t) * kRoot * (1 + 3 * 0.044715F * x * x)};
}

void glu(const Steps& steps) {
  std::vector<Floats> rows;
  for (int64_t row = 0; row < steps.rows; ++row) {
    Floats& y = rows.emplace_back(steps.read("gate", row));
    Floats dgate = steps.read("up", row);
    Floats dup = steps.read("dy", row);
    for (int64_t i = 0; i < steps.cols; ++i) {
      const auto [value, slope] = activate(steps, steps.text("activation"), y[i]);
      y[i] = steps.pass_on(steps.dtype, steps.pass_on(steps.dtype, value) * dgate[i]);
      dgate[i] *= dup[i] * slope;
      dup[i] *= value;
    }
    steps.write("dgate", row, dgate);
    steps.write("dup", row, dup);
  }
  if (bytes_of(steps["y"].type) == 1) return write_codes(steps, rows);
  for (int64_t row = 0; row < steps.rows; ++row) steps.write("y", row, rows[row]);
}

}  // namespace impls::specimens
