#include "cpu/norm_gradient.h"

#include <cstring>

#include "cpu/kernels.h"
#include "cpu/team.h"

namespace impls::cpu {
namespace {

class NormBackward : public Kernel {
 public:
  explicit NormBackward(const Call& call)
      : samples_(call),
        team_(call.threads, samples_.rows * call.cols),
        dy_(call["dy"]),
        parts_(ColumnTotals::parts_for(samples_.rows)),
        gradient_(call, team_.size(), parts_, dy_.type) {}

  void run() override {
    for (int64_t sample = 0; sample < samples_.count; ++sample) {
      gradient_.start(sample);
      team_.for_each(parts_, [&](int worker, int64_t part) {
        const int64_t first = sample * samples_.rows + samples_.rows * part / parts_;
        const int64_t count = sample * samples_.rows + samples_.rows * (part + 1) / parts_ - first;
        gradient_.add(worker, part, first, {dy_.row(first), dy_.type, count, dy_.cols, dy_.stride});
      });
      gradient_.finish(sample);
    }
  }

 private:
  Samples samples_;
  Team team_;
  View dy_;
  int64_t parts_;
  NormGradient gradient_;
};

}  // namespace

NormGradient::NormGradient(const Call& call, int workers, int64_t parts, Type dy_type)
    : normalizer_(call, 2 * workers),
      mean_(call["mean"]),
      rstd_(call["rstd"]),
      dresidual_out_(call["dresidual_out"]),
      dresidual_(call["dresidual"]),
      dgamma_(call["dgamma"]),
      dbeta_(call["dbeta"]),
      dx_(call["dx"]),
      dy_type_(dy_type),
      mixed_(dy_type != normalizer_.type || dx_.view.type != normalizer_.type),
      dbeta_start_(in_lines(call.cols)),
      totals_(normalizer_.routines, workers, parts, dbeta_ ? dbeta_start_ + call.cols : call.cols),
      floats_(mixed_ ? 6 * workers : 0, call.cols) {}

void NormGradient::start(int64_t sample) {
  normalizer_.weights.load(1, sample);
  totals_.clear();
}

// Each row is summed while dx of the one before it is written.
void NormGradient::add(int worker, int64_t part, int64_t first, const View& dy) {
  if (dy.rows == 0) return;
  const int64_t cols = normalizer_.cols;
  const TypedRoutines& typed = normalizer_.routines[mixed_ ? Type::f32 : normalizer_.type];
  GradientRow earlier{};
  totals_.add(worker, part, 0, dy.rows, [&](int64_t i, float* dgamma) {
    const ColumnSums columns{dgamma, dbeta_ ? dgamma + dbeta_start_ : nullptr};
    GradientRow row = read(2 * worker + static_cast<int>(i % 2), first + i, dy.row(i));
    const SumPair sums = typed.gradient_sums(row, cols, columns, i > 0 ? &earlier : nullptr);
    if (i > 0) complete(earlier, first + i - 1);
    earlier = row;
    earlier.c1 = static_cast<float>(normalizer_.centred ? sums.first * normalizer_.share : 0);
    earlier.c2 = static_cast<float>(normalizer_.is_at_floor(row.how) ? 0 : sums.second * normalizer_.share);
  });
  typed.gradient(earlier, cols);
  complete(earlier, first + dy.rows - 1);
}

Output NormGradient::dx_at(int64_t index) const {
  return dresidual_ ? Output{dx_.view.row(index)} : dx_[index];  // not past the cache if it is read back for the copy
}

GradientRow NormGradient::read(int slot, int64_t index, const void* dy) const {
  const void* x = normalizer_.row(slot, index);
  const Statistics statistics =
      rstd_ ? Statistics{mean_ ? *mean_.row<float>(index) : 0, 0, *rstd_.row<float>(index)} : normalizer_.statistics(x);
  GradientRow row{.x = x,
                  .dy = dy,
                  .more = dresidual_out_ ? dresidual_out_.row(index) : nullptr,
                  .how = normalizer_.with(statistics, index),
                  .dx = dx_at(index)};
  if (!mixed_) return row;

  const auto widened = [&](const void* data, Type type, int which) {
    return as_floats(normalizer_.routines, data, type, normalizer_.cols, floats_[3 * slot + which]);
  };
  row.x = row.how.next = widened(x, normalizer_.type, 0);
  row.dy = widened(dy, dy_type_, 1);
  if (row.more != nullptr) row.more = widened(row.more, dresidual_out_.type, 2);
  row.dx = {floats_[3 * slot + 2]};
  return row;
}

void NormGradient::complete(const GradientRow& row, int64_t index) const {
  const View& dx = dx_.view;
  if (mixed_) normalizer_.routines[dx.type].narrow(static_cast<const float*>(row.dx.data), dx.cols, 1, dx_at(index));
  if (!dresidual_) return;
  const void* gradient = dresidual_.type == dx.type ? dx.row(index) : row.dx.data;
  std::memcpy(dresidual_.row(index), gradient, dx.cols * bytes_of(dresidual_.type));
}

void NormGradient::finish(int64_t sample) {
  totals_.write(run_of(dgamma_, sample, normalizer_.cols));
  totals_.write(run_of(dbeta_, sample, normalizer_.cols), dbeta_start_);
}

std::unique_ptr<Kernel> norm_backward(const Call& call) { return make<NormBackward>(call); }

}  // namespace impls::cpu
