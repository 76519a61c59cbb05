#include "cpu/quantizer.h"

#include <span>
#include <vector>

namespace impls::cpu {

Quantizer::Quantizer(const Call& call, Team& team)
    : routines_(call.context<Routines>()),
      team_(team),
      scaling_(scaling_of(call)),
      rows_(call.rows),
      cols_(call.cols),
      group_(group_size_of(call)),
      height_(scaling_ == Scaling::per_block ? group_ : 1),
      y_(call["y"], {static_cast<float>(call.number("y_zero")), call.text("saturate") != "false"}),
      scale_(call["scale"]),
      global_scale_(call["global_scale"]),
      amax_(call["amax"]),
      history_(call),
      floats_(int64_t{2} * team.size(), scale_.cols),
      unpacked_(y_.view.type == Type::e2m1x2 ? team.size() : 0, call.cols + 1, Type::e2m1) {}

void Quantizer::run(const Rows& rows) {
  const Type codes = y_.view.type;
  if (scaling_ >= Scaling::per_row) {
    if (scaling_ == Scaling::nvfp4) global_scale_.set(0, 0, global_scale(pass(rows, std::nullopt, true), codes));
    if (is_nvfp4(scaling_) && global_scale_.get() < 0x1p-118F) lift_ = 0x1p16F;
    team_.for_each((rows_ + height_ - 1) / height_, [&](int worker, int64_t band) { write_band(worker, band, rows); });
  } else if (scaling_ == Scaling::current) {
    const float amax = pass(rows, std::nullopt, true);
    if (amax_) amax_.set(0, 0, amax);
    scale_.set(0, 0, tensor_scale(amax, codes, 1));
    pass(rows, 1 / scale_.get(), false);
  } else {
    const float amax = pass(rows, 1 / scale_.get(), static_cast<bool>(amax_));
    if (amax_) amax_.set(0, 0, amax);
    if (scaling_ == Scaling::delayed) history_.step(amax);
  }
}

float Quantizer::amax_of(const float* values) const {
  float amax = 0;
  routines_.amax(values, cols_, cols_, &amax);
  return amax;
}

float Quantizer::pass(const Rows& rows, std::optional<float> factor, bool wanted) {
  const auto amax = [&](int64_t worker) -> float& { return *floats_[2 * worker]; };
  for (int worker = 0; worker < team_.size(); ++worker) amax(worker) = 0;
  team_.for_each(rows_, [&](int worker, int64_t row) {
    const float* values = rows(worker, row);
    if (factor) write_row(worker, row, values, &*factor);
    if (wanted) amax(worker) = std::max(amax(worker), amax_of(values));
  });
  for (int worker = 1; worker < team_.size(); ++worker) amax(0) = std::max(amax(0), amax(worker));
  return amax(0);
}

void Quantizer::write_band(int worker, int64_t band, const Rows& rows) {
  float* amax = floats_[int64_t{2} * worker];
  float* more = floats_[int64_t{2} * worker + 1];
  const int64_t first = band * height_;
  const int64_t end = std::min(first + height_, rows_);
  const float* values = rows(worker, first);
  routines_.amax(values, cols_, group_, amax);
  for (int64_t row = first + 1; row < end; ++row) {
    values = rows(worker, row);
    routines_.amax(values, cols_, group_, more);
    for (int64_t i = 0; i < scale_.cols; ++i) amax[i] = std::max(amax[i], more[i]);
  }
  store_scales(band, amax);
  std::vector<float> lifted;
  if (lift_ != 1) {
    // A value of 1 or more saturates as it is, and must not become infinite.
    for (const float value : std::span(values, cols_)) lifted.push_back(std::abs(value) < 1 ? value * lift_ : value);
    values = lifted.data();
  }
  // The last row is still at hand.
  write_row(worker, end - 1, values, amax);
  for (int64_t row = first; row < end - 1; ++row) write_row(worker, row, rows(worker, row), amax);
}

void Quantizer::store_scales(int64_t band, float* amax) const {
  const Type codes = y_.view.type;
  const int64_t count = scale_.cols;
  if (scaling_ >= Scaling::mx) {
    const Scaling rule = scaling_;
    auto* scales = scale_.row<uint8_t>(band);
    for (int64_t i = 0; i < count; ++i) {
      const uint8_t code = scales[i] = block_scale_code(amax[i], codes, rule);
      amax[i] = block_scale(254 - code);
    }
  } else if (is_nvfp4(scaling_)) {
    const float multiplier = 1 / *global_scale_.row<float>(0);
    routines_[Type::e4m3].narrow(amax, count, multiplier / highest_code(codes), {scale_.row(band)});
    routines_[Type::e4m3].widen(scale_.row(band), count, amax);
    // The quotient comes first, so that the loop vectorizes.
    for (int64_t i = 0; i < count; ++i)
      amax[i] = std::min(multiplier / lift_ / amax[i], FLT_MAX) * static_cast<float>(amax[i] != 0);
  } else {
    auto* scales = scale_.row<float>(band);
    for (int64_t i = 0; i < count; ++i) amax[i] = 1 / (scales[i] = row_scale(amax[i], codes));
  }
}

void Quantizer::write_row(int worker, int64_t row, const float* values, const float* factors) const {
  const View& y = y_.view;
  const TypedRoutines& typed = routines_[unpacked(y.type)];
  const Output codes = y.type == Type::e2m1x2 ? Output{unpacked_.view.row(worker)} : y_[row];
  group_ >= cols_ ? typed.narrow(values, cols_, *factors, codes)
                  : typed.narrow_groups(values, cols_, group_, factors, codes);
  if (y.type != Type::e2m1x2) return;
  unpacked_.view.row<uint8_t>(worker)[cols_] = 0;
  routines_.pack(unpacked_.view.row<uint8_t>(worker), y.cols, y.row<uint8_t>(row));
}

}  // namespace impls::cpu
