// The baseline: one element at a time, with sums in double.
// The fused loops are those of the SIMD targets, on vectors of one lane.
#define HWY_COMPILE_ONLY_SCALAR
#include "cpu/rows/fused-inl.h"

namespace impls::cpu {
namespace {

template <Type kType>
struct Loops {
  static float at(const void* row, size_t i) { return impls::widen<kType>(static_cast<const Raw<kType>*>(row)[i]); }

  static float xhat(const void* x, size_t i, const Normalizing& how) {
    return ((at(x, i) - how.mean) - how.rest) * how.rstd;
  }

  template <Type kOut = kType, class Value>
  static void write(size_t n, Output y, Value value) {
    for (size_t i = 0; i < n; ++i) static_cast<Raw<kOut>*>(y.data)[i] = impls::narrow<kOut>(value(i), y.narrowing);
  }

  static void widen(const void* x, size_t n, float* y) {
    write<Type::f32>(n, {y}, [&](size_t i) { return at(x, i); });
  }

  static void narrow(const float* x, size_t n, float factor, Output y) {
    write(n, y, [&](size_t i) { return x[i] * factor; });
  }

  static void add(const void* a, const void* b, size_t n, void* sum) {
    write(n, {sum}, [&](size_t i) { return at(a, i) + at(b, i); });
  }

  static SumPair deviations(const void* x, size_t n, float shift) {
    SumPair sums{};
    for (size_t i = 0; i < n; ++i) {
      const double deviation = at(x, i) - shift;
      sums = {sums.first + deviation, sums.second + deviation * deviation};
    }
    return sums;
  }

  static double sum(const void* x, size_t n) { return deviations(x, n, 0).first; }
  static SumPair sums(const void* x, size_t n) { return deviations(x, n, 0); }

  static std::array<int64_t, 2> code_sums(const void* x, size_t n) {
    std::array<int64_t, 2> sums{};
    for (size_t i = 0; i < n; ++i) {
      const auto code = static_cast<int64_t>(at(x, i));
      sums = {sums[0] + code, sums[1] + code * code};
    }
    return sums;
  }

  template <Type kOut>
  static void normalize(const void* x, size_t n, Normalizing how, Output y) {
    // Adding -0 changes nothing, not even the sign of a zero.
    write<kOut>(n, y,
                [&](size_t i) { return xhat(x, i, how) * how.gain[i] + (how.beta != nullptr ? how.beta[i] : -0.0F); });
  }

  static void normalize_and_sum(const Tile& tile, size_t n) {
    for (size_t row = 0; row < tile.rows; ++row) {
      normalize<kType>(tile.x_row(row), n, {tile.statistics[row], tile.gain, tile.beta}, tile.y_row(row));
      tile.later_sums[row] = sums(tile.later_row(row), n);
    }
  }

  static SumPair gradient_sums(const GradientRow& row, size_t n, ColumnSums columns, const GradientRow* earlier) {
    if (earlier != nullptr) gradient(*earlier, n);
    SumPair sums{};
    for (size_t i = 0; i < n; ++i) {
      const float dy = at(row.dy, i);
      const float term = dy * xhat(row.x, i, row.how);
      columns.dgamma[i] += term;
      if (columns.dbeta != nullptr) columns.dbeta[i] += dy;
      sums = {sums.first + dy * row.how.gain[i], sums.second + term * row.how.gain[i]};
    }
    return sums;
  }

  static void gradient(const GradientRow& row, size_t n) {
    write(n, row.dx, [&](size_t i) {
      const float centred = at(row.dy, i) * row.how.gain[i] - row.c1 - xhat(row.x, i, row.how) * row.c2;
      return centred * row.how.rstd + (row.more != nullptr ? at(row.more, i) : 0);
    });
  }

  static float maximum(const void* x, size_t n) {
    float max = -INFINITY;
    for (size_t i = 0; i < n; ++i) max = std::max(max, at(x, i));
    return max;
  }

  static double sum_exp(const void* x, size_t n, float max, const void* /*next*/) {
    double sum = 0;
    for (size_t i = 0; i < n; ++i) sum += std::exp(at(x, i) - max);
    return sum;
  }

  static double sum_and_keep_exp(const void* x, size_t n, float max, const void* /*next*/, float* terms) {
    double sum = 0;
    for (size_t i = 0; i < n; ++i) sum += terms[i] = std::exp(at(x, i) - max);
    return sum;
  }

  static void subtract(const void* x, size_t n, float max, float log_sum, Output y) {
    write(n, y, [&](size_t i) { return (at(x, i) - max) - log_sum; });
  }

  static void add_exp(const void* x, size_t n, float max, float factor, const void* dy, const void* /*next*/,
                      Output dx) {
    write(n, dx, [&](size_t i) { return factor * std::exp(at(x, i) - max) + at(dy, i); });
  }

  static void softcap(const void* x, size_t n, float cap, float* z) {
    write<Type::f32>(n, {z}, [&](size_t i) { return cap * std::tanh(at(x, i) / cap); });
  }

  static double weighted_gaps(const void* x, size_t n, float max, const float* weights) {
    double sum = 0;
    for (size_t i = 0; i < n; ++i) sum += (max - at(x, i)) * weights[i];
    return sum;
  }

  static void loss_gradient(const float* z, size_t n, LossGradient how, Output dx) {
    write(n, dx, [&](size_t i) {
      const float tanh = how.cap == 0 ? 0 : z[i] / how.cap;
      return (how.of_exp * std::exp(z[i] - how.max) - how.of_spread * how.spread[i]) * (1 - tanh * tanh);
    });
  }

  static void amax(const float* x, size_t n, size_t block, float* amax) {
    for (size_t start = 0; start < n; start += block) {
      float largest = 0;
      for (size_t i = start; i < std::min(n, start + block); ++i) largest = std::max(largest, std::abs(x[i]));
      *amax++ = largest;
    }
  }

  static void narrow_groups(const float* x, size_t n, size_t group, const float* factors, Output y) {
    write(n, y, [&](size_t i) { return x[i] * factors[i / group]; });
  }

  static void pack(const uint8_t* codes, size_t n, uint8_t* pairs) {
    for (size_t i = 0; i < n; ++i) pairs[i] = codes[2 * i] | codes[2 * i + 1] << 4;
  }

  static void unpack(const uint8_t* pairs, size_t n, uint8_t* codes) {
    for (size_t i = 0; i < 2 * n; ++i) codes[i] = pairs[i / 2] >> (i % 2 * 4) & 15;
  }
};

}  // namespace

const Routines& scalar_routines() {
  static constexpr Routines kRoutines = routines_of<Loops>(HWY_NAMESPACE::kFusedLoops);
  return kRoutines;
}

}  // namespace impls::cpu
