#include "cpu/norm_gradient.h"

#include <cstring>

#include "cpu/kernels.h"
#include "cpu/team.h"

namespace impls::cpu {
namespace {

constexpr int64_t kFloatRows = 5;

class NormBackward : public Kernel {
 public:
  explicit NormBackward(const Call& call)
      : team_(call.threads, call.rows * call.cols),
        dy_(call["dy"]),
        parts_(std::clamp<int64_t>(call.rows / 128, 1, 64)),
        gradient_(call, team_.size(), parts_, dy_.type) {}

  void run() override {
    gradient_.start();
    team_.for_each(parts_, [&](int worker, int64_t part) {
      const int64_t first = dy_.rows * part / parts_;
      const int64_t count = dy_.rows * (part + 1) / parts_ - first;
      gradient_.add(worker, part, first, {dy_.row(first), dy_.type, count, dy_.cols, dy_.stride});
    });
    gradient_.finish();
  }

 private:
  Team team_;
  View dy_;
  int64_t parts_;
  NormGradient gradient_;
};

}  // namespace

NormGradient::NormGradient(const Call& call, int workers, int64_t parts, Type dy_type)
    : normalizer_(call, workers),
      mean_(call["mean"]),
      rstd_(call["rstd"]),
      dresidual_out_(call["dresidual_out"]),
      dresidual_(call["dresidual"]),
      dgamma_(call["dgamma"]),
      dbeta_(call["dbeta"]),
      dx_(call["dx"]),
      dy_type_(dy_type),
      floats_(kFloatRows * workers, call.cols),
      parts_(2 * parts, call.cols, Type::f64) {}

void NormGradient::start() {
  normalizer_.weights.load();
  std::fill_n(parts_.view.row<double>(0), parts_.view.rows * parts_.view.stride, 0);
}

void NormGradient::add(int worker, int64_t part, int64_t first, const View& dy) {
  const int64_t cols = normalizer_.cols;
  const std::array sums = {floats_[kFloatRows * worker], floats_[kFloatRows * worker + 1]};
  for (int64_t begin = 0; begin < dy.rows; begin += kRowsInFloat) {
    for (float* sum : sums) std::fill_n(sum, cols, 0);
    for (int64_t row = begin; row < std::min(dy.rows, begin + kRowsInFloat); ++row) {
      add_row(worker, first + row, dy.row(row), next_row(dy, row), sums[0], sums[1]);
    }
    for (int64_t which = 0; which < 2; ++which) {
      auto* total = parts_.view.row<double>(2 * part + which);
      std::transform(total, total + cols, sums[which], total, std::plus());
    }
  }
}

void NormGradient::add_row(int worker, int64_t index, const void* dy, const void* next_dy, float* dgamma,
                           float* dbeta) {
  const Routines& routines = normalizer_.routines;
  const int64_t cols = normalizer_.cols;
  const void* x = normalizer_.row(worker, index);
  const void* more = dresidual_out_ ? dresidual_out_.row(index) : nullptr;
  const Normalizing how = normalizer_.with(
      rstd_ ? Statistics{mean_ ? *mean_.row<float>(index) : 0, 0, *rstd_.row<float>(index)} : normalizer_.statistics(x),
      index);
  Output dx = dx_[index];
  dx.stream = dx.stream && !dresidual_;  // it is read back for the copy

  // Mixed types all go through f32.
  const bool mixed = dy_type_ != normalizer_.type || dx_.view.type != normalizer_.type;
  float* spare = floats_[kFloatRows * worker + 4];
  if (mixed) {
    x = as_floats(routines, x, normalizer_.type, cols, floats_[kFloatRows * worker + 2]);
    dy = as_floats(routines, dy, dy_type_, cols, floats_[kFloatRows * worker + 3]);
    if (more != nullptr) more = as_floats(routines, more, dresidual_out_.type, cols, spare);
  }
  const TypedRoutines& typed = routines[mixed ? Type::f32 : normalizer_.type];
  GradientRow row{x, dy, how};
  if (mixed) row.how.next = x;
  const SumPair sums = typed.gradient_sums(row, cols, dgamma, dbeta);
  const auto c1 = static_cast<float>(normalizer_.centred ? sums.first / static_cast<double>(cols) : 0);
  const auto c2 = static_cast<float>(sums.second / static_cast<double>(cols));
  typed.gradient(row, cols, c1, c2, more, mixed ? dy : next_dy, mixed ? Output{spare} : dx);
  if (mixed) routines[dx_.view.type].narrow(spare, cols, 1, dx);
  if (dresidual_) std::memcpy(dresidual_.row(index), dx.data, cols * bytes_of(dresidual_.type));
}

void NormGradient::finish() {
  const int64_t cols = normalizer_.cols;
  for (int64_t which = 0; which < 2; ++which) {
    const View& output = which == 0 ? dgamma_ : dbeta_;
    if (!output) continue;
    auto* total = parts_.view.row<double>(which);
    for (int64_t row = which + 2; row < parts_.view.rows; row += 2) {
      std::transform(total, total + cols, parts_.view.row<double>(row), total, std::plus());
    }
    std::copy_n(total, cols, floats_[0]);
    normalizer_.routines[output.type].narrow(floats_[0], cols, 1, {output.data});
  }
}

std::unique_ptr<Kernel> norm_backward(const Call& call) { return make<NormBackward>(call); }

}  // namespace impls::cpu
