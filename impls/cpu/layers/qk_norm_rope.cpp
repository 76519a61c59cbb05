#include <optional>

#include "cpu/column_totals.h"
#include "cpu/kernels.h"
#include "cpu/layers/layer.h"
#include "cpu/layers/rms_runs.h"

namespace impls::cpu {
namespace {

class QkNormRope : public Layer {
 public:
  explicit QkNormRope(const Call& call)
      : Layer(call, call.rows * (call["q"].cols + call["k"].cols)),
        heads_(routines_, call["q_gamma"].cols, call.number("eps")),
        sides_{Side(call, "q", 0), Side(call, "k", call["q"].cols)},
        cos_(call["cos"]),
        sin_(call["sin"]),
        interleaved_(call.flag("interleaved")),
        floats_((kSpare + heads_.height) * team_.size(), heads_.size) {
    const int64_t cols = call["q"].cols + call["k"].cols;
    if (call["dq_gamma"]) totals_.emplace(routines_, team_.size(), ColumnTotals::parts_for(call.rows), cols);
  }

  void run() override {
    for (Side& side : sides_) side.gain = widened(side.gamma.data, heads_.size, side.spare[0]);
    if (!totals_) return team_.for_each(cos_.rows, [&](int worker, int64_t token) { forward(worker, token); });
    totals_->add_all(team_, cos_.rows, [&](int worker, int64_t token, float* sums) { backward(worker, token, sums); });
    for (const Side& side : sides_) totals_->write(side.dgamma, side.first, side.x.cols / heads_.size);
  }

 private:
  // The queries or the keys.
  struct Side {
    Side(const Call& call, const std::string& name, int64_t first)
        : x(call[name]),
          gamma(call[name + "_gamma"]),
          dy(call["d" + name + "_out"]),
          dgamma(call["d" + name + "_gamma"]),
          out(call[dgamma ? "d" + name : name + "_out"]),
          first(first),
          spare(1, gamma.cols) {}

    View x;
    View gamma;
    View dy;
    View dgamma;
    Destination out;
    int64_t first;  // of its columns among the totals, where each head has its own
    Scratch spare;
    const float* gain = nullptr;
  };

  // Each worker has these rows of floats, with a spare one for each head of a block.
  enum { kCos, kSin, kSpare };
  [[nodiscard]] float* floats(int worker, int which) const {
    return floats_[(kSpare + heads_.height) * worker + which];
  }

  // The gradient of a rotation is the rotation back, for which `direction` is -1.
  [[nodiscard]] Angles angles(int worker, int64_t token, float direction) const {
    const int64_t half = cos_.cols;
    float* cos = floats(worker, kCos);
    float* sin = floats(worker, kSin);
    routines_[cos_.type].widen(cos_.row(token), half, cos);
    routines_[sin_.type].widen(sin_.row(token), half, sin);
    if (direction != 1) routines_[Type::f32].narrow(sin, half, direction, {sin});
    for (int64_t i = interleaved_ ? half : 0; i-- > 0;) {
      cos[2 * i] = cos[2 * i + 1] = cos[i];
      sin[2 * i + 1] = sin[i];
      sin[2 * i] = -sin[i];
    }
    return {cos, sin, interleaved_};
  }

  [[nodiscard]] View heads_of(const View& view, int64_t token) const {
    return {view.row(token), view.type, view.cols / heads_.size, heads_.size, heads_.size};
  }

  void for_blocks(const Side& side, int64_t token, auto use) const {
    heads_.for_blocks(heads_of(side.x, token), side.gain, heads_of(side.out.view, token), side.out.streams(), use);
  }

  void forward(int worker, int64_t token) const {
    const Angles turn = angles(worker, token, 1);
    for (const Side& side : sides_)
      for_blocks(side, token, [&](const RmsBlock& block, int64_t /*head*/) { fused_.rotate(block, turn); });
  }

  void backward(int worker, int64_t token, float* sums) const {
    const Angles back = angles(worker, token, -1);
    for (const Side& side : sides_) {
      for_blocks(side, token, [&](const RmsBlock& block, int64_t head) {
        fused_.rotate_gradient(block, back, part_of(heads_of(side.dy, token), head, block.x.rows),
                               sums + side.first + head * heads_.size, floats(worker, kSpare));
      });
    }
  }

  RmsRuns heads_;
  std::array<Side, 2> sides_;
  View cos_;
  View sin_;
  bool interleaved_;
  Scratch floats_;
  std::optional<ColumnTotals> totals_;  // in the backward pass
};

}  // namespace

std::unique_ptr<Kernel> qk_norm_rope(const Call& call) { return make<QkNormRope>(call); }

}  // namespace impls::cpu
