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
      routines_.add_exp(x_.row(row), x_.cols, max, factor, dy_.row(row), next_row(dy_, row), dx_[row]);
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
        smoothing_(call.number("label_smoothing")),
        z_loss_(call.number("z_loss")),
        cap_(static_cast<float>(call.number("softcap"))),
        is_plain_(smoothing_ == 0 && cap_ == 0),
        all_routines_(call.context<Routines>()),
        floats_(is_plain_ && !dloss_ ? 0 : team_.size() + 1, call.cols),
        losses_(loss_ ? call.rows : 0) {}

  void run() override {
    // This also finds a target out of range, before any thread meets it.
    double weights = 0;
    double count = 0;
    for (int64_t row = 0; row < x_.rows; ++row) {
      const int64_t target = target_of(row);
      weights += weight_of(target);
      count += target < 0 ? 0 : 1;
    }
    const double divisor = averages_ ? weights : 1;
    const double z_loss = averages_ ? z_loss_ * weights / count : z_loss_;  // its own divisor is the count
    if (!is_plain_) load_spread();

    if (dloss_)
      return team_.for_each(x_.rows, [&](int worker, int64_t row) { write_gradient(worker, row, divisor, z_loss); });
    team_.for_each(x_.rows, [&](int worker, int64_t row) {
      losses_[row] = loss_of(worker, row, z_loss);
      if (per_row_) loss_.set(row, 0, static_cast<float>(losses_[row]));
    });
    if (!per_row_) loss_.set(0, 0, static_cast<float>(std::accumulate(losses_.begin(), losses_.end(), 0.0) / divisor));
  }

 private:
  // A row after the cap, and the logit of its target.
  struct Logits : Partition {
    const TypedRoutines& routines;
    const void* z;
    double chosen;
  };

  [[nodiscard]] int64_t target_of(int64_t row) const { return target_class(target_, row, x_.cols, ignore_index_); }
  [[nodiscard]] double weight_of(int64_t target) const { return target < 0 ? 0 : weight_ ? weight_.get(0, target) : 1; }
  // The weight that smoothing gives to each class.
  [[nodiscard]] float* spread() const { return floats_[team_.size()]; }

  void load_spread() {
    const auto share = static_cast<float>(smoothing_ / static_cast<double>(x_.cols));
    if (weight_) {
      const float* weights = as_floats(all_routines_, weight_.data, weight_.type, x_.cols, spread());
      all_routines_[Type::f32].narrow(weights, x_.cols, share, {spread()});
    } else {
      std::fill_n(spread(), x_.cols, share);
    }
    total_spread_ = all_routines_[Type::f32].sum(spread(), x_.cols);
  }

  [[nodiscard]] Logits logits_of(int worker, int64_t row, int64_t target) const {
    if (is_plain_ && dloss_) {
      const float max = routines_.maximum(x_.row(row), x_.cols);
      const double sum = routines_.sum_and_keep_exp(x_.row(row), x_.cols, max, next_row(x_, row), floats_[worker]);
      return {{max, sum}, routines_, x_.row(row), x_.get(row, target)};
    }
    if (cap_ == 0) return {partition(row), routines_, x_.row(row), x_.get(row, target)};
    const TypedRoutines& routines = all_routines_[Type::f32];
    float* z = floats_[worker];
    routines_.softcap(x_.row(row), x_.cols, cap_, z);
    const float max = routines.maximum(z, x_.cols);
    return {{max, routines.sum_exp(z, x_.cols, max, next_row(x_, row))}, routines, z, z[target]};
  }

  [[nodiscard]] double loss_of(int worker, int64_t row, double z_loss) const {
    const int64_t target = target_of(row);
    if (target < 0) return 0;
    const Logits logits = logits_of(worker, row, target);
    const double log_sum = std::log(logits.sum);
    double loss = (1 - smoothing_) * weight_of(target) * (log_sum - (logits.chosen - logits.max));
    if (smoothing_ != 0)
      loss += total_spread_ * log_sum + logits.routines.weighted_gaps(logits.z, x_.cols, logits.max, spread());
    return loss + z_loss * (logits.max + log_sum) * (logits.max + log_sum);
  }

  void write_gradient(int worker, int64_t row, double divisor, double z_loss) const {
    const int64_t target = target_of(row);
    const View& dlogits = dlogits_.view;
    if (target < 0) {
      std::fill_n(dlogits.row<char>(row), dlogits.cols * bytes_of(dlogits.type), 0);
      return;
    }
    const Logits logits = logits_of(worker, row, target);
    const double factor = dloss_.get(per_row_ ? row : 0) / divisor;
    const double kept = (1 - smoothing_) * weight_of(target);
    const double of_p = kept + total_spread_ + 2 * z_loss * (logits.max + std::log(logits.sum));
    const auto of_exp = static_cast<float>(factor * of_p / logits.sum);
    double at_target = of_p * std::exp(logits.chosen - logits.max) / logits.sum - kept;
    if (is_plain_) {
      routines_.narrow(floats_[worker], x_.cols, of_exp, dlogits_[row]);
    } else {
      const float* z = as_floats(all_routines_, logits.z, cap_ == 0 ? x_.type : Type::f32, x_.cols, floats_[worker]);
      routines_.loss_gradient(z, x_.cols, {logits.max, of_exp, static_cast<float>(factor), spread(), cap_},
                              dlogits_[row]);
      const double tanh = cap_ == 0 ? 0 : logits.chosen / cap_;
      at_target = (at_target - spread()[target]) * (1 - tanh * tanh);
    }
    dlogits.set(row, target, static_cast<float>(factor * at_target));
  }

  View target_;
  View weight_;
  View loss_;
  View dloss_;
  Destination dlogits_;
  int64_t ignore_index_;
  bool per_row_;
  bool averages_;
  double smoothing_;
  double z_loss_;
  float cap_;
  bool is_plain_;
  const Routines& all_routines_;
  Scratch floats_;  // a row of logits or of their exponentials for each worker, then the spread
  double total_spread_ = 0;
  std::vector<double> losses_;
};

}  // namespace

std::unique_ptr<Kernel> log_softmax(const Call& call) { return make<LogSoftmax>(call); }
std::unique_ptr<Kernel> log_softmax_backward(const Call& call) { return make<LogSoftmaxBackward>(call); }
std::unique_ptr<Kernel> cross_entropy(const Call& call) { return make<CrossEntropy>(call); }

}  // namespace impls::cpu
