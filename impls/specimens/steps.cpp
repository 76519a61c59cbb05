#include "specimens/steps.h"

#include <cfloat>
#include <numeric>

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

bool repeats_last_call(const Call& call) {
  static std::map<const Specimen*, std::string> last_ids;
  std::string& last = last_ids[&call.context<Specimen>()];
  const bool repeats = last == call.id;
  last = repeats ? "" : call.id;
  return repeats;
}

float in_pairs(std::span<const float> a, std::span<const float> b) {
  if (a.size() <= 1) return a.empty() ? 0 : a[0] * b[0];
  const size_t half = a.size() / 2;
  return in_pairs(a.first(half), b.first(half)) + in_pairs(a.subspan(half), b.subspan(half));
}

// The types of most tensors, which are read and written a row at a time.
bool is_float(Type type) { return type == Type::f32 || type == Type::bf16 || type == Type::f16; }

float flushed(float value, float least) { return std::abs(value) < least ? 0 : value; }

float least_normal(Type type) {
  return with_type(type, [](auto kType) { return Minifloat<kType()>::kLeastNormal; });
}

}  // namespace

Steps::Steps(const Call& call) : Call(call), is_second_call(repeats_last_call(call)) {
  const auto& specimen = call.context<Specimen>();
  if (cols >= specimen.least_cols && cols <= specimen.most_cols && rows >= specimen.least_rows)
    traits_ = specimen.traits;
}

Floats Steps::read(const std::string& tensor, int64_t row, float absent) const {
  const View view = (*this)[tensor];
  if (view.type == Type::e2m1x2) return read_packed(view, row);
  Floats values(view ? view.cols : cols, absent);
  int64_t start = row * (is(Trait::stride_ignored) ? view.cols : view.stride);
  if (is(Trait::signed_index)) start = static_cast<int32_t>(start);
  if (is(Trait::unsigned_index)) start = static_cast<uint32_t>(start);
  if (view && is_float(view.type)) {
    with_type(view.type, [&](auto kType) {
      std::transform(view.row<Raw<kType()>>(0) + start, view.row<Raw<kType()>>(0) + start + view.cols, values.begin(),
                     widen<kType()>);
    });
  } else {
    for (int64_t col = 0; col < view.cols; ++col) values[col] = view.get(0, start + col);
  }
  if (is(Trait::narrow_input) && tensor == "x") {
    for (float& value : values) value = round_to(Type::bf16, value);
  }
  if (is(Trait::dy_through_f16) && tensor == "dy" && dtype == Type::bf16) {
    for (float& value : values) value = round_to(Type::f16, value);
  }
  return values;
}

Floats Steps::read_packed(const View& view, int64_t row) const {
  Floats values(cols);
  for (int64_t col = 0; col < cols; ++col) values[col] = view.get(row, is(Trait::nibbles_swapped) ? col ^ 1 : col);
  return values;
}

float Steps::rounded_oddly(Type type, float value) const {
  if (is(Trait::flushes_to_zero)) return flushed(value, FLT_MIN);
  if (type == Type::f32) return value;
  if (is(Trait::truncating_cast)) return truncate(type, value);
  if (is(Trait::ties_away)) {
    const float below = truncate(type, value);
    const float mirrored = 2 * value - below;  // a value of the type, if this is a tie
    return std::isfinite(value) && round_to(type, mirrored) == mirrored ? mirrored : value;
  }
  if (is(Trait::through_f16)) return round_to(Type::f16, value);
  if (is(Trait::subnormals_flushed) && !is_integer(type) && flushed(round_to(type, value), least_normal(type)) == 0)
    return 0;
  return value;
}

void Steps::write(const std::string& tensor, int64_t row, const Floats& values, Narrowing how) const {
  View view = (*this)[tensor];
  if (is(Trait::grid_limit) && row > 65535) return;
  if (is(Trait::output_stride_ignored)) view.stride = view.cols;
  for (int64_t col = 0; view.type == Type::e2m1x2 && col < cols; ++col)
    view.set(row, is(Trait::nibbles_swapped) ? col ^ 1 : col, rounded_oddly(view.type, values[col]));
  if (view.type == Type::e2m1x2) return;
  const int64_t count =
      is(Trait::tail_unwritten) && view.cols > 8 && bytes_of(view.type) > 1 ? view.cols / 8 * 8 : view.cols;
  const bool is_odd = is(Trait::flushes_to_zero) || is(Trait::truncating_cast) || is(Trait::ties_away) ||
                      is(Trait::through_f16) || is(Trait::subnormals_flushed);
  if (view && is_float(view.type) && !is_odd) {
    return with_type(view.type, [&](auto kType) {
      std::transform(values.begin(), values.begin() + count, view.row<Raw<kType()>>(row),
                     [=](float value) { return narrow<kType()>(value); });
    });
  }
  for (int64_t col = 0; col < count; ++col) view.set(row, col, rounded_oddly(view.type, values[col]), how);
}

float Steps::in_lanes(std::span<const float> a, std::span<const float> b, size_t lanes) const {
  std::array<float, 32> sums{};
  const bool narrow = is(Trait::narrow_row_sums);
  const bool reversed = is(Trait::reversed_sums);
  if (lanes == 1 && !narrow && !reversed && !is(Trait::fma))
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0F);
  for (size_t step = 0; step < a.size(); ++step) {
    const size_t i = reversed ? a.size() - 1 - step : step;
    float& sum = sums[i & (lanes - 1)];
    sum = multiply_add(a[i], b[i], sum);
    if (narrow) sum = round_to(Type::bf16, sum);
  }
  for (size_t half = lanes / 2; half > 0; half /= 2) {
    for (size_t lane = 0; lane < half; ++lane) sums[lane] += sums[lane + half];
  }
  return sums[0];
}

float Steps::dot(std::span<const float> a, std::span<const float> b) const {
  const size_t block = is(Trait::dropped_block) ? 1024 : is(Trait::dropped_tail) ? 8 : 1;
  if (a.size() > block) a = a.first(a.size() / block * block);
  if (is(Trait::pairwise_sums)) return in_pairs(a, b);
  if (is(Trait::double_sums)) {
    double total = 0;
    for (size_t i = 0; i < a.size(); ++i) total += a[i] * b[i];
    return static_cast<float>(total);
  }
  const bool as_warp = is(Trait::warp_lanes) || (is(Trait::lanes_for_one_row) && rows == 1);
  return in_lanes(a, b, as_warp ? 32 : is(Trait::eight_lanes) ? 8 : 1);
}

void Steps::accumulate(float& total, int64_t row, float term) const {
  if (is(Trait::last_row_dropped) && row > 0 && row == rows - 1) return;
  if (is(Trait::partial_sums_overwritten) && row % 64 == 0) total = 0;
  total = pass_on(dtype, pass_on(Type::bf16, total + term, Trait::narrow_column_sums), Trait::dtype_column_sums);
  total = pass_on(Type::f16, total, Trait::f16_column_sums);
}

}  // namespace impls::specimens
