#include "specimens/steps.h"

namespace impls::specimens {
namespace {

// The value of `type` next to `value`, on the side of zero.
float truncate(Type type, float value) {
  if (is_integer(type)) return std::trunc(value);
  float nearest = round_to(type, value);
  for (float shrink = 0x1p-12F; std::abs(nearest) > std::abs(value); shrink *= 2)
    nearest = round_to(type, value * (1 - shrink));
  return nearest;
}

}  // namespace

Floats Steps::read(const std::string& tensor, int64_t row, float absent) const {
  View view = (*this)[tensor];
  Floats values(view ? view.cols : cols, absent);
  if (is(Trait::stride_ignored)) view.stride = view.cols;
  for (int64_t col = 0; col < view.cols; ++col) values[col] = view.get(row, col);
  return values;
}

void Steps::write(const std::string& tensor, int64_t row, const Floats& values, Narrowing how) const {
  const View view = (*this)[tensor];
  for (int64_t col = 0; col < view.cols; ++col) {
    view.set(row, col, is(Trait::truncating_cast) ? truncate(view.type, values[col]) : values[col], how);
  }
}

void Steps::accumulate(float& total, int64_t row, float term) const {
  if (is(Trait::last_row_dropped) && row > 0 && row == rows - 1) return;
  total += term;
  if (is(Trait::narrow_column_sums)) total = round_to(Type::bf16, total);
}

}  // namespace impls::specimens
