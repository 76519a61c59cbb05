#include "cpu/column_totals.h"

namespace impls::cpu {
namespace {

// In steps of a fixed length, which a compiler turns into vectors even at -O2.
template <class T>
void add_to(double* __restrict total, const T* __restrict terms, int64_t n) {
  constexpr int64_t kStep = 4;
  int64_t i = 0;
  for (; i + kStep <= n; i += kStep) {
    for (int64_t j = 0; j < kStep; ++j) total[i + j] += terms[i + j];
  }
  for (; i < n; ++i) total[i] += terms[i];
}

}  // namespace

ColumnTotals::ColumnTotals(const Routines& routines, int workers, int64_t parts, int64_t cols)
    : routines_(routines), floats_(workers, cols), parts_(parts, cols, Type::f64), has_rows_(parts) {}

void ColumnTotals::clear() { std::ranges::fill(has_rows_, 0); }

void ColumnTotals::flush(int worker, int64_t part) {
  auto* total = parts_.view.row<double>(part);
  if (has_rows_[part] == 0) std::fill_n(total, parts_.view.cols, 0);
  add_to(total, floats_[worker], parts_.view.cols);
  has_rows_[part] = 1;
}

void ColumnTotals::write(const View& output, int64_t first, int64_t runs) {
  if (!output) return;
  double* total = parts_.view.row<double>(0) + first;
  if (has_rows_[0] == 0) std::fill_n(total, output.cols, 0);
  for (int64_t part = 0; part < parts_.view.rows; ++part) {
    for (int64_t run = part == 0 ? 1 : 0; run < runs && has_rows_[part] != 0; ++run) {
      add_to(total, parts_.view.row<double>(part) + first + run * output.cols, output.cols);
    }
  }
  std::copy_n(total, output.cols, floats_[0]);
  routines_[output.type].narrow(floats_[0], output.cols, 1, {output.data});
}

}  // namespace impls::cpu
