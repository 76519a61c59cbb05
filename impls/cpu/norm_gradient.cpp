#include "cpu/norm_gradient.h"

#include <cstring>

#include "cpu/kernels.h"
#include "cpu/team.h"

namespace impls::cpu {
namespace {

// Enough for a small batch to be shared out, but each one costs a pass over two rows of doubles.
int64_t parts_for(int64_t rows) {
  return std::clamp<int64_t>(rows / NormGradient::kRowsInFloat, 1, std::clamp<int64_t>(rows / 128, 8, 64));
}

class NormBackward : public Kernel {
 public:
  explicit NormBackward(const Call& call)
      : team_(call.threads, call.rows * call.cols),
        dy_(call["dy"]),
        parts_(parts_for(call.rows)),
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
      columns_(int64_t{2} * workers, call.cols),
      floats_(mixed_ ? 6 * workers : 0, call.cols),
      parts_(2 * parts, call.cols, Type::f64),
      has_rows_(parts) {}

void NormGradient::start() {
  normalizer_.weights.load();
  std::ranges::fill(has_rows_, 0);
}

// Each row is summed while dx of the one before it is written.
void NormGradient::add(int worker, int64_t part, int64_t first, const View& dy) {
  if (dy.rows == 0) return;
  const int64_t cols = normalizer_.cols;
  const double share = 1 / static_cast<double>(cols);
  const TypedRoutines& typed = normalizer_.routines[mixed_ ? Type::f32 : normalizer_.type];
  const ColumnSums columns{columns_[int64_t{2} * worker], dbeta_ ? columns_[int64_t{2} * worker + 1] : nullptr};
  GradientRow earlier{};
  for (int64_t i = 0; i < dy.rows; ++i) {
    if (i % kRowsInFloat == 0) std::fill_n(columns.dgamma, (dbeta_ ? 2 : 1) * columns_.view.stride, 0);
    GradientRow row = read(2 * worker + static_cast<int>(i % 2), first + i, dy.row(i));
    const SumPair sums = typed.gradient_sums(row, cols, columns, i > 0 ? &earlier : nullptr);
    if (i > 0) complete(earlier, first + i - 1);
    earlier = row;
    earlier.c1 = static_cast<float>(normalizer_.centred ? sums.first * share : 0);
    earlier.c2 = static_cast<float>(sums.second * share);
    if ((i + 1) % kRowsInFloat == 0 || i + 1 == dy.rows) flush(columns, part);
  }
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

void NormGradient::flush(ColumnSums columns, int64_t part) {
  const int64_t cols = normalizer_.cols;
  for (int64_t which = 0; which < (dbeta_ ? 2 : 1); ++which) {
    const float* sums = which == 0 ? columns.dgamma : columns.dbeta;
    auto* total = parts_.view.row<double>(2 * part + which);
    has_rows_[part] != 0 ? std::transform(total, total + cols, sums, total, std::plus())
                         : std::copy_n(sums, cols, total);
  }
  has_rows_[part] = 1;
}

void NormGradient::finish() {
  const int64_t cols = normalizer_.cols;
  for (int64_t which = 0; which < 2; ++which) {
    const View& output = which == 0 ? dgamma_ : dbeta_;
    if (!output) continue;
    auto* total = parts_.view.row<double>(which);
    if (has_rows_[0] == 0) std::fill_n(total, cols, 0);
    for (int64_t part = 1; part < std::ssize(has_rows_); ++part) {
      if (has_rows_[part] == 0) continue;
      std::transform(total, total + cols, parts_.view.row<double>(2 * part + which), total, std::plus());
    }
    std::copy_n(total, cols, columns_[0]);
    normalizer_.routines[output.type].narrow(columns_[0], cols, 1, {output.data});
  }
}

std::unique_ptr<Kernel> norm_backward(const Call& call) { return make<NormBackward>(call); }

}  // namespace impls::cpu
