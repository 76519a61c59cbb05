#include "cpu/kernels.h"
#include "cpu/layers/layer.h"
#include "cpu/quantizer.h"

namespace impls::cpu {
namespace {

class Glu : public Layer {
 public:
  explicit Glu(const Call& call)
      : Layer(call, call.rows * call.cols),
        activation_(activation_of(call)),
        gate_(call["gate"]),
        up_(call["up"]),
        dy_(call["dy"]),
        y_(call["y"]),
        dgate_(call["dgate"]),
        dup_(call["dup"]),
        floats_(team_.size(), call.cols) {
    if (y_.view && bytes_of(y_.view.type) < 2) quantizer_.emplace(call, team_);
  }

  void run() override {
    const int64_t cols = gate_.cols;
    const auto in_floats = [&](int worker, int64_t row) {
      fused_.gate_and_sum(gated(row), cols, {floats_[worker]});
      return floats_[worker];
    };
    if (quantizer_) return quantizer_->run(in_floats);
    team_.for_each(gate_.rows, [&](int worker, int64_t row) {
      if (dy_) return fused_.gate_gradient(gated(row), dy_.row(row), cols, dgate_[row], dup_[row]);
      if (y_.view.type == type_) return fused_.gate(gated(row), cols, y_[row]);
      routines_[y_.view.type].narrow(in_floats(worker, row), cols, 1, y_[row]);
    });
  }

 private:
  [[nodiscard]] GatedRow gated(int64_t row) const { return {activation_, gate_.row(row), up_.row(row), kLoadLead}; }

  Activation activation_;
  View gate_;
  View up_;
  View dy_;
  Destination y_;
  Destination dgate_;
  Destination dup_;
  Scratch floats_;
  std::optional<Quantizer> quantizer_;
};

}  // namespace

std::unique_ptr<Kernel> glu(const Call& call) { return make<Glu>(call); }

}  // namespace impls::cpu
