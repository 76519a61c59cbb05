#include <numeric>

#include "cpu/kernels.h"
#include "cpu/memory.h"
#include "cpu/team.h"

namespace impls::cpu {
namespace {

// The base of the three kernels: a matrix of logits.
class Softmax : public Kernel {
 protected:
  struct Partition {
    float max;
    double sum;  // of exp(x - max)
  };

  Softmax(const Call& call, const View& x)
      : team_(call.threads, call.rows * call.cols), routines_(call.context<Routines>()[call.dtype]), x_(x) {}

  [[nodiscard]] Partition partition(int64_t row) const {
    const float max = routines_.maximum(x_.row(row), x_.cols);
    return {max, routines_.sum_exp(x_.row(row), x_.cols, max, next_row(x_, row))};
  }

  Team team_;
  const TypedRoutines& routines_;
  View x_;
};

class LogSoftmax : public Softmax {
 public:
  explicit LogSoftmax(const Call& call) : Softmax(call, call["x"]), y_(call["y"]) {}

  void run() override {
    team_.for_each(x_.rows, [&](int /*worker*/, int64_t row) {
      const auto [max, sum] = partition(row);
      routines_.subtract(x_.row(row), x_.cols, max, static_cast<float>(std::log(sum)), y_[row]);
    });
  }

 private:
  Destination y_;
};

class LogSoftmaxBackward : public Softmax {
 public:
  explicit LogSoftmaxBackward(const Call& call)
      : Softmax(call, call["x"] ? call["x"] : call["y"]), recomputes_(call["x"]), dy_(call["dy"]), dx_(call["dx"]) {}

  void run() override {
    team_.for_each(x_.rows, [&](int /*worker*/, int64_t row) {
      const auto [max, sum] = recomputes_ ? partition(row) : Partition{0, 1};
      const auto factor = static_cast<float>(-routines_.sum(dy_.row(row), x_.cols) / sum);
      routines_.add_exp(x_.row(row), x_.cols, max, factor, dy_.row(row), dx_[row]);
    });
  }

 private:
  bool recomputes_;
  View dy_;
  Destination dx_;
};

class CrossEntropy : public Softmax {
 public:
  explicit CrossEntropy(const Call& call)
      : Softmax(call, call["logits"]),
        target_(call["target"]),
        weight_(call["weight"]),
        loss_(call["loss"]),
        dloss_(call["dloss"]),
        dlogits_(call["dlogits"]),
        ignore_index_(static_cast<int64_t>(call.number("ignore_index"))),
        per_row_(call.text("reduction") == "none"),
        averages_(call.text("reduction") == "mean"),
        losses_(loss_ ? call.rows : 0) {}

  void run() override {
    // This also finds a target out of range, before any thread meets it.
    double weights = 0;
    for (int64_t row = 0; row < x_.rows; ++row) weights += weight_of(target_of(row));
    const double divisor = averages_ ? weights : 1;

    if (dloss_) return team_.for_each(x_.rows, [&](int /*worker*/, int64_t row) { write_gradient(row, divisor); });
    team_.for_each(x_.rows, [&](int /*worker*/, int64_t row) {
      losses_[row] = loss_of(row);
      if (per_row_) loss_.set(row, 0, static_cast<float>(losses_[row]));
    });
    if (!per_row_) loss_.set(0, 0, static_cast<float>(std::accumulate(losses_.begin(), losses_.end(), 0.0) / divisor));
  }

 private:
  [[nodiscard]] int64_t target_of(int64_t row) const { return target_class(target_, row, x_.cols, ignore_index_); }
  [[nodiscard]] double weight_of(int64_t target) const { return target < 0 ? 0 : weight_ ? weight_.get(0, target) : 1; }

  [[nodiscard]] double loss_of(int64_t row) const {
    const int64_t target = target_of(row);
    if (target < 0) return 0;
    const auto [max, sum] = partition(row);
    return weight_of(target) * (std::log(sum) - (static_cast<double>(x_.get(row, target)) - max));
  }

  void write_gradient(int64_t row, double divisor) const {
    const int64_t target = target_of(row);
    const View& dlogits = dlogits_.view;
    if (target < 0) {
      std::fill_n(dlogits.row<char>(row), dlogits.cols * bytes_of(dlogits.type), 0);
      return;
    }
    const double factor = dloss_.get(per_row_ ? row : 0) * weight_of(target) / divisor;
    const auto [max, sum] = partition(row);
    const double p =
        std::exp(static_cast<double>(x_.get(row, target)) - max) / sum;  // first, as the call may be in place
    routines_.add_exp(x_.row(row), x_.cols, max, static_cast<float>(factor / sum), nullptr, dlogits_[row]);
    dlogits.set(row, target, static_cast<float>(factor * (p - 1)));
  }

  View target_;
  View weight_;
  View loss_;
  View dloss_;
  Destination dlogits_;
  int64_t ignore_index_;
  bool per_row_;
  bool averages_;
  std::vector<double> losses_;
};

}  // namespace

std::unique_ptr<Kernel> log_softmax(const Call& call) { return make<LogSoftmax>(call); }
std::unique_ptr<Kernel> log_softmax_backward(const Call& call) { return make<LogSoftmaxBackward>(call); }
std::unique_ptr<Kernel> cross_entropy(const Call& call) { return make<CrossEntropy>(call); }

}  // namespace impls::cpu
