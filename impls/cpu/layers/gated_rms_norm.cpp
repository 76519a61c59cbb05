#include "cpu/column_totals.h"
#include "cpu/kernels.h"
#include "cpu/layers/layer.h"
#include "cpu/layers/rms_runs.h"
#include "cpu/normalizer.h"

namespace impls::cpu {
namespace {

// The base of both passes.
class GatedNorm : public Layer {
 protected:
  explicit GatedNorm(const Call& call)
      : Layer(call, call.rows * call.cols),
        groups_(routines_, call.cols / static_cast<int64_t>(call.number("groups")), call.number("eps")),
        weights_(call),
        activation_(activation_of(call)),
        is_before_(call.text("gated") == "before"),
        x_(call["x"]),
        gate_(call["gate"]),
        rstd_(call["rstd"]) {}

  [[nodiscard]] float& saved(int64_t row, int64_t col) const { return rstd_.row<float>(row)[col / groups_.size]; }

  RmsRuns groups_;
  Weights weights_;
  Activation activation_;
  bool is_before_;
  View x_;
  View gate_;
  View rstd_;
};

class GatedNormForward : public GatedNorm {
 public:
  explicit GatedNormForward(const Call& call) : GatedNorm(call), y_(call["y"]), floats_(team_.size(), groups_.size) {}

  void run() override {
    weights_.load();
    team_.for_ranges(x_.rows, [&](int worker, int64_t begin, int64_t end) {
      if (begin < end) is_before_ ? gate_before(floats_[worker], begin, end) : gate_after(begin, end);
    });
  }

 private:
  void gate_after(int64_t begin, int64_t end) const {
    // A long row of groups is taken a block's height at a time, so that it is read once.
    const int64_t step = x_.cols == groups_.size ? end - begin : groups_.height;
    for (int64_t row = begin; row < end; row += step) {
      for (int64_t col = 0; col < x_.cols; col += groups_.size) {
        const auto runs = [&](const View& view) {
          return View{view.at(row, col), view.type, std::min(step, end - row), groups_.size, view.stride};
        };
        groups_.for_blocks(runs(x_), weights_.gain + col, runs(y_.view), y_.streams(),
                           [&](const RmsBlock& block, int64_t first) {
                             for (int64_t i = 0; rstd_ && i < block.x.rows; ++i)
                               saved(row + first + i, col) = block.rstds[i];
                             fused_.normalize_and_gate(block, activation_, part_of(runs(gate_), first, block.x.rows));
                           });
      }
    }
  }

  // Each group is written while the next is gated.
  void gate_before(float* values, int64_t begin, int64_t end) const {
    const int64_t n = groups_.size;
    Pending pending{.values = values, .y = {.stream = y_.streams()}};
    for (int64_t row = begin; row < end; ++row) {
      for (int64_t col = 0; col < x_.cols; col += n) {
        const GatedRow gated{activation_, gate_.at(row, col), x_.at(row, col), kLoadLead};
        const float rstd = groups_.rstd_of(fused_.gate_and_sum(gated, n, pending));
        if (rstd_) saved(row, col) = rstd;
        pending.factor = rstd;
        pending.gain = weights_.gain + col;
        pending.y.data = y_.view.at(row, col);
      }
    }
    routines_[Type::f32].normalize(values, n, {{0, 0, pending.factor}, pending.gain, nullptr, values}, {values});
    typed_.narrow(values, n, 1, pending.y);
  }

  Destination y_;
  Scratch floats_;
};

// A group at a time goes through the f32 gradients of the gate and of the norm.
class GatedNormBackward : public GatedNorm {
 public:
  explicit GatedNormBackward(const Call& call)
      : GatedNorm(call),
        dy_(call["dy"]),
        dgamma_(call["dgamma"]),
        dx_(call["dx"]),
        dgate_(call["dgate"]),
        totals_(routines_, team_.size(), ColumnTotals::parts_for(call.rows), call.cols),
        floats_(4 * team_.size(), groups_.size) {}

  void run() override {
    weights_.load();
    totals_.add_all(team_, x_.rows, [&](int worker, int64_t row, float* dgamma) {
      for (int64_t col = 0; col < x_.cols; col += groups_.size) propagate(worker, row, col, dgamma + col);
    });
    totals_.write(dgamma_);
  }

 private:
  void propagate(int worker, int64_t row, int64_t col, float* dgamma) const {
    const int64_t n = groups_.size;
    const FusedRoutines& f32 = routines_.fused[Type::f32];
    float* dgate = floats_[4 * worker];
    float* dx = floats_[4 * worker + 1];
    float* between = floats_[4 * worker + 2];  // the first step's result
    const float* gate = widened(gate_.at(row, col), n, dgate);
    const float* dy = widened(dy_.at(row, col), n, dx);
    const float* x = widened(x_.at(row, col), n, floats_[4 * worker + 3]);
    const float* gain = weights_.gain + col;
    if (is_before_) {
      const float rstd = groups_.rstd_of(f32.gate_and_sum({activation_, gate, x, kLoadLead}, n, {between}));
      groups_.gradient(between, dy, rstd, gain, dgamma, dx);
      f32.gate_gradient({activation_, gate, x}, dx, n, {dgate}, {dx});
    } else {
      const float rstd = rstd_ ? saved(row, col) : groups_.rstd_of(x);
      routines_[Type::f32].normalize(x, n, {{0, 0, rstd}, gain, nullptr, gate}, {between});
      f32.gate_gradient({activation_, gate, between, kLoadLead}, dy, n, {dgate}, {dx});
      groups_.gradient(x, dx, rstd, gain, dgamma, dx);
    }
    typed_.narrow(dgate, n, 1, dgate_.at(row, col));
    typed_.narrow(dx, n, 1, dx_.at(row, col));
  }

  View dy_;
  View dgamma_;
  Destination dx_;
  Destination dgate_;
  ColumnTotals totals_;
  Scratch floats_;
};

}  // namespace

std::unique_ptr<Kernel> gated_rms_norm(const Call& call) {
  return call["dgamma"] ? make<GatedNormBackward>(call) : make<GatedNormForward>(call);
}

}  // namespace impls::cpu
