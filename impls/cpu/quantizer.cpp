#include "cpu/quantizer.h"

namespace impls::cpu {

Quantizer::Quantizer(const Call& call, Team& team)
    : routines_(call.context<Routines>()),
      team_(team),
      scaling_(scaling_of(call)),
      y_(call["y"], {.saturate = call.text("saturate") != "false"}),
      scale_(call["scale"]),
      amax_(call["amax"]),
      history_(call),
      floats_(int64_t{2} * team.size(), call.cols) {}

void Quantizer::run(const Rows& rows) {
  const View& y = y_.view;
  if (scaling_ >= Scaling::mx) {
    team_.for_each(y.rows, [&](int worker, int64_t row) { write_blocks(worker, row, rows(worker, row)); });
  } else if (scaling_ == Scaling::per_row) {
    team_.for_each(y.rows, [&](int worker, int64_t row) {
      const float* values = rows(worker, row);
      const float scale = *scale_.row<float>(row) = row_scale(amax_of(values), y.type);
      routines_[y.type].narrow(values, y.cols, 1 / scale, y_[row]);
    });
  } else if (scaling_ == Scaling::current) {
    amax_.set(0, 0, pass(rows, std::nullopt, true));
    scale_.set(0, 0, tensor_scale(amax_.get(), y.type, 1));
    pass(rows, 1 / scale_.get(), false);
  } else {
    const float amax = pass(rows, 1 / scale_.get(), static_cast<bool>(amax_));
    if (amax_) amax_.set(0, 0, amax);
    if (scaling_ == Scaling::delayed) history_.step(amax);
  }
}

float Quantizer::amax_of(const float* values) const {
  float amax = 0;
  routines_.amax(values, y_.view.cols, y_.view.cols, &amax);
  return amax;
}

float Quantizer::pass(const Rows& rows, std::optional<float> factor, bool wanted) {
  const auto amax = [&](int64_t worker) -> float& { return *floats_[2 * worker + 1]; };
  for (int worker = 0; worker < team_.size(); ++worker) amax(worker) = 0;
  team_.for_each(y_.view.rows, [&](int worker, int64_t row) {
    const float* values = rows(worker, row);
    if (factor) routines_[y_.view.type].narrow(values, y_.view.cols, *factor, y_[row]);
    if (wanted) amax(worker) = std::max(amax(worker), amax_of(values));
  });
  for (int worker = 1; worker < team_.size(); ++worker) amax(0) = std::max(amax(0), amax(worker));
  return amax(0);
}

void Quantizer::write_blocks(int worker, int64_t row, const float* values) {
  const View& y = y_.view;
  float* scaled = floats_[int64_t{2} * worker];
  float* factors = floats_[int64_t{2} * worker + 1];
  auto* codes = scale_.row<uint8_t>(row);
  routines_.amax(values, y.cols, kMxBlock, factors);
  for (int64_t block = 0; block < scale_.cols; ++block) {
    codes[block] = block_scale_code(factors[block], y.type, scaling_);
    factors[block] = block_scale(254 - codes[block]);
  }
  routines_.scale_blocks(values, y.cols, factors, scaled);
  routines_[y.type].narrow(scaled, y.cols, 1, y_[row]);
}

}  // namespace impls::cpu
