#include <cstring>

#include "cpu/kernels.h"
#include "cpu/layers/layer.h"

namespace impls::cpu {
namespace {

class MaskedSoftmax : public Layer {
 public:
  explicit MaskedSoftmax(const Call& call)
      : Layer(call, call.rows * call.cols),
        x_(call["x"]),
        mask_(call["mask"]),
        dy_(call["dy"]),
        y_(call["y"]),
        out_(dy_ ? call["dx"] : y_),
        scale_(static_cast<float>(call.number("scale"))),
        causal_(call.flag("causal")),
        powers_(team_.size(), call.cols),
        zeros_(dy_ && !y_ && causal_ ? call.cols : 0) {}

  void run() override {
    if (dy_) return team_.for_each(x_.rows, [&](int worker, int64_t row) { backward(worker, row); });
    team_.for_ranges(x_.rows, [&](int worker, int64_t begin, int64_t end) { forward(worker, begin, end); });
  }

 private:
  // The rest of the row is masked.
  [[nodiscard]] int64_t visible(int64_t row) const { return causal_ ? row % x_.cols + 1 : x_.cols; }

  [[nodiscard]] size_t lead_from(const View& view, int64_t row) const {
    return out_.lead(row + 1 < view.rows ? view.stride * bytes_of(type_) + kLoadLead : 0);
  }

  [[nodiscard]] MaskedRow logits(int64_t row) const {
    return {x_.row(row), mask_ ? mask_.row(row) : nullptr, scale_, lead_from(x_, row)};
  }

  // Each row is written while the next is computed, as far as that one reaches.
  void forward(int worker, int64_t begin, int64_t end) const {
    // A lone row of f32 is scaled in place, which takes a third less of the cache.
    const bool is_in_place = x_.rows == 1 && type_ == Type::f32 && !causal_ && begin < end;
    Pending pending{.values = is_in_place ? out_.view.row<float>(0) : powers_[worker], .y = {.stream = out_.streams()}};
    if (causal_) std::fill_n(pending.values, x_.cols, 0);  // and they stay so beyond each row
    for (int64_t row = begin; row <= end; ++row) {
      const int64_t n = row < end ? visible(row) : 0;
      if (row > begin && n < x_.cols) {
        typed_.narrow(pending.values + n, x_.cols - n, pending.factor, out_.at(row - 1, n));
        if (causal_) std::fill(pending.values + n, pending.values + std::max(n, visible(row - 1)), 0);
      }
      if (row == end) break;
      const float max = fused_.maximum(logits(row), n);
      pending.factor = static_cast<float>(1 / fused_.exponentials(logits(row), n, max, pending));
      pending.y.data = out_.view.row(row);
    }
  }

  void backward(int worker, int64_t row) const {
    const int64_t n = visible(row);
    // The dot is over the masked part too, since a NaN anywhere in dy must come out.
    if (y_) {
      const auto dot = static_cast<float>(fused_.dot(y_.row(row), dy_.row(row), x_.cols));
      fused_.softmax_gradient(y_.row(row), dy_.row(row), n, dot, scale_, lead_from(dy_, row), out_[row]);
    } else {
      float* powers = powers_[worker];
      const auto [sum, dot] =
          fused_.exponentials_and_dot(logits(row), n, fused_.maximum(logits(row), n), dy_.row(row), powers);
      const double masked = fused_.dot(zeros_.data(), dy_.at(row, n), x_.cols - n);
      fused_.softmax_gradient_of_f32(powers, dy_.row(row), n, static_cast<float>(dot / sum + masked),
                                     static_cast<float>(scale_ / sum), 0, out_[row]);
    }
    std::memset(out_.view.at(row, n), 0, (x_.cols - n) * bytes_of(type_));
  }

  View x_;
  View mask_;
  View dy_;
  View y_;
  Destination out_;  // y or dx
  float scale_;
  bool causal_;
  Scratch powers_;
  std::vector<float> zeros_;  // in any type
};

}  // namespace

std::unique_ptr<Kernel> softmax(const Call& call) { return make<MaskedSoftmax>(call); }

}  // namespace impls::cpu
