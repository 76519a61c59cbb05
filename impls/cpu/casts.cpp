#include "cpu/kernels.h"
#include "cpu/quantizer.h"

namespace impls::cpu {
namespace {

class Quantize : public Kernel {
 public:
  explicit Quantize(const Call& call)
      : team_(call.threads, call.rows * call.cols),
        routines_(call.context<Routines>()),
        x_(call["x"]),
        quantizer_(call, team_),
        floats_(team_.size(), call.cols) {}

  void run() override {
    quantizer_.run([&](int worker, int64_t row) -> const float* {
      if (x_.type != Type::f64) return as_floats(routines_, x_.row(row), x_.type, x_.cols, floats_[worker]);
      std::transform(x_.row<double>(row), x_.row<double>(row) + x_.cols, floats_[worker], narrow_to_odd);
      return floats_[worker];
    });
  }

 private:
  Team team_;
  const Routines& routines_;
  View x_;
  Quantizer quantizer_;
  Scratch floats_;
};

class Dequantize : public Kernel {
 public:
  explicit Dequantize(const Call& call)
      : team_(call.threads, call.rows * call.cols),
        routines_(call.context<Routines>()),
        cols_(call.cols),
        group_(group_size_of(call)),
        height_(scaling_of(call) == Scaling::given       ? call.rows
                : scaling_of(call) == Scaling::per_block ? group_
                                                         : 1),
        zero_(static_cast<float>(call.number("x_zero"))),
        x_(call["x"]),
        scale_(call["scale"]),
        global_scale_(call["global_scale"]),
        y_(call["y"]),
        unpacked_(team_.size(), call.cols + 1, Type::e2m1),
        floats_(team_.size(), call.cols),
        factors_(team_.size(), scale_.cols) {}

  void run() override {
    const TypedRoutines& typed = routines_[y_.view.type];
    team_.for_each(x_.rows, [&](int worker, int64_t row) {
      const float* values = codes_of(worker, row);
      const float* factors = factors_of(worker, row / height_);
      group_ >= cols_ ? typed.narrow(values, cols_, *factors, y_[row])
                      : typed.narrow_groups(values, cols_, group_, factors, y_[row]);
    });
  }

 private:
  [[nodiscard]] const float* codes_of(int worker, int64_t row) const {
    auto* codes = x_.type == Type::e2m1x2 ? unpacked_.view.row<uint8_t>(worker) : x_.row<uint8_t>(row);
    if (x_.type == Type::e2m1x2) routines_.unpack(x_.row<uint8_t>(row), x_.cols, codes);
    float* values = floats_[worker];
    routines_[unpacked(x_.type)].widen(codes, cols_, values);
    if (zero_ != 0) std::transform(values, values + cols_, values, [zero = zero_](float code) { return code - zero; });
    return values;
  }

  [[nodiscard]] const float* factors_of(int worker, int64_t row) const {
    if (scale_.type == Type::f32) return scale_.row<float>(row);
    float* factors = factors_[worker];
    if (scale_.type == Type::e8m0) {
      std::transform(scale_.row<uint8_t>(row), scale_.row<uint8_t>(row) + scale_.cols, factors,
                     [](uint8_t code) { return block_scale(code); });
    } else {
      routines_[scale_.type].widen(scale_.row(row), scale_.cols, factors);
      routines_[Type::f32].narrow(factors, scale_.cols, *global_scale_.row<float>(0), {factors});
    }
    return factors;
  }

  Team team_;
  const Routines& routines_;
  int64_t cols_;
  int64_t group_;   // so many neighbours in a row share a scale,
  int64_t height_;  // and so many rows
  float zero_;
  View x_;
  View scale_;
  View global_scale_;
  Destination y_;
  Scratch unpacked_;
  Scratch floats_;
  Scratch factors_;
};

}  // namespace

std::unique_ptr<Kernel> quantize(const Call& call) { return make<Quantize>(call); }
std::unique_ptr<Kernel> dequantize(const Call& call) { return make<Dequantize>(call); }

}  // namespace impls::cpu
