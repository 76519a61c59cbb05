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
        scaling_(scaling_of(call)),
        x_(call["x"]),
        scale_(call["scale"]),
        y_(call["y"]),
        floats_(team_.size(), call.cols),
        factors_(team_.size(), scale_.cols) {}

  void run() override {
    team_.for_each(x_.rows, [&](int worker, int64_t row) {
      float* values = floats_[worker];
      routines_[x_.type].widen(x_.row(row), x_.cols, values);
      float factor = 1;
      if (scaling_ == Scaling::mx) {
        std::transform(scale_.row<uint8_t>(row), scale_.row<uint8_t>(row) + scale_.cols, factors_[worker], block_scale);
        routines_.scale_blocks(values, x_.cols, factors_[worker], values);
      } else {
        factor = *scale_.row<float>(scaling_ == Scaling::per_row ? row : 0);
      }
      routines_[y_.view.type].narrow(values, x_.cols, factor, y_[row]);
    });
  }

 private:
  Team team_;
  const Routines& routines_;
  Scaling scaling_;
  View x_;
  View scale_;
  Destination y_;
  Scratch floats_;
  Scratch factors_;
};

}  // namespace

std::unique_ptr<Kernel> quantize(const Call& call) { return make<Quantize>(call); }
std::unique_ptr<Kernel> dequantize(const Call& call) { return make<Dequantize>(call); }

}  // namespace impls::cpu
