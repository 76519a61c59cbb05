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
        recomputed_(dy_ && !y_ ? team_.size() : 0, call.cols, type_) {}

  void run() override {
    if (dy_) return team_.for_each(x_.rows, [&](int worker, int64_t row) { backward(worker, row); });
    team_.for_ranges(x_.rows, [&](int worker, int64_t begin, int64_t end) { forward(worker, begin, end); });
  }

 private:
  // The rest of the row is masked.
  [[nodiscard]] int64_t visible(int64_t row) const { return causal_ ? row % x_.cols + 1 : x_.cols; }

  [[nodiscard]] size_t lead_from(const View& view, int64_t row) const {
    return row + 1 < view.rows ? lead_of(1, view.stride) : 0;
  }

  // Leaves the row's exponentials in `pending`, and returns the factor that they need.
  [[nodiscard]] float exponentials(int64_t row, const Pending& pending) const {
    const MaskedRow logits{x_.row(row), mask_ ? mask_.row(row) : nullptr, scale_, lead_from(x_, row)};
    const int64_t n = visible(row);
    return static_cast<float>(1 / fused_.exponentials(logits, n, fused_.maximum(logits, n), pending));
  }

  // Each row is written while the next is computed, as far as that one reaches.
  void forward(int worker, int64_t begin, int64_t end) const {
    Pending pending{.values = powers_[worker], .y = {.stream = out_.streams()}};
    if (causal_) std::fill_n(pending.values, x_.cols, 0);  // and they stay so beyond each row
    for (int64_t row = begin; row <= end; ++row) {
      const int64_t n = row < end ? visible(row) : 0;
      if (row > begin && n < x_.cols) {
        typed_.narrow(pending.values + n, x_.cols - n, pending.factor, out_.at(row - 1, n));
        std::fill(pending.values + n, pending.values + std::max(n, visible(row - 1)), 0);
      }
      if (row == end) break;
      pending.factor = exponentials(row, pending);
      pending.y.data = out_.view.row(row);
    }
  }

  void backward(int worker, int64_t row) const {
    const int64_t n = visible(row);
    void* y = y_ ? y_.row(row) : recomputed_.view.row(worker);
    if (!y_) {
      typed_.narrow(powers_[worker], n, exponentials(row, {powers_[worker]}), {y});
      std::memset(recomputed_.view.at(worker, n), 0, (x_.cols - n) * bytes_of(type_));
    }
    // Over the masked part too, since a NaN anywhere in dy must come out.
    const auto dot = static_cast<float>(fused_.dot(y, dy_.row(row), x_.cols));
    fused_.softmax_gradient(y, dy_.row(row), n, dot, scale_, lead_from(dy_, row), out_[row]);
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
  Scratch recomputed_;
};

}  // namespace

std::unique_ptr<Kernel> softmax(const Call& call) { return make<MaskedSoftmax>(call); }

}  // namespace impls::cpu
