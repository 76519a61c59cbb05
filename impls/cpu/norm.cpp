#include <optional>

#include "cpu/kernels.h"
#include "cpu/normalizer.h"
#include "cpu/quantizer.h"

namespace impls::cpu {
namespace {

class Norm : public Kernel {
 public:
  explicit Norm(const Call& call)
      : team_(call.threads, call.rows * call.cols),
        normalizer_(call, team_.size()),
        mean_(call["mean"]),
        rstd_(call["rstd"]),
        y_(call["y"]),
        floats_(team_.size(), call.cols) {
    if (bytes_of(y_.view.type) == 1) quantizer_.emplace(call, team_);
  }

  void run() override {
    normalizer_.weights.load();
    const Routines& routines = normalizer_.routines;
    const TypedRoutines& typed = routines[normalizer_.type];
    const auto in_floats = [&](int worker, int64_t row) {
      normalize(worker, row, typed.normalize_to_f32, {floats_[worker]});
      return floats_[worker];
    };
    if (quantizer_) return quantizer_->run(in_floats);
    if (normalizer_.is_direct() && y_.view.type == normalizer_.type) {
      return team_.for_ranges(y_.view.rows,
                              [&](int worker, int64_t begin, int64_t end) { pipeline(worker, begin, end); });
    }
    team_.for_each(y_.view.rows, [&](int worker, int64_t row) {
      if (y_.view.type == normalizer_.type) return normalize(worker, row, typed.normalize, y_[row]);
      routines[y_.view.type].narrow(in_floats(worker, row), normalizer_.cols, 1, y_[row]);
    });
  }

 private:
  Normalizing save_statistics(const void* x, int64_t row, const SumPair* sums = nullptr) const {
    const Normalizing how = normalizer_.statistics(x, row, sums);
    if (mean_) *mean_.row<float>(row) = how.mean + how.rest;
    if (rstd_) *rstd_.row<float>(row) = how.rstd;
    return how;
  }

  void normalize(int worker, int64_t row, decltype(TypedRoutines::normalize) routine, Output y) const {
    const void* x = normalizer_.row(worker, row);
    routine(x, normalizer_.cols, save_statistics(x, row), y);
  }

  // Each row's first pass is made while the one before it is written.
  void pipeline(int worker, int64_t begin, int64_t end) const {
    const TypedRoutines& typed = normalizer_.routines[normalizer_.type];
    SumPair sums{};
    for (int64_t row = begin; row < end; ++row) {
      const void* x = normalizer_.row(worker, row);
      const Normalizing how = save_statistics(x, row, row == begin ? nullptr : &sums);
      if (row + 1 == end) return typed.normalize(x, normalizer_.cols, how, y_[row]);
      sums = typed.normalize_and_sum_next(x, normalizer_.cols, how, y_[row]);
    }
  }

  Team team_;
  Normalizer normalizer_;
  View mean_;
  View rstd_;
  Destination y_;
  Scratch floats_;
  std::optional<Quantizer> quantizer_;
};

}  // namespace

std::unique_ptr<Kernel> norm(const Call& call) { return make<Norm>(call); }

}  // namespace impls::cpu
