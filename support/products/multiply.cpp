// This file alone is compiled with products fused into sums.
#include "support/products/multiply.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

namespace normcheck {
namespace {

// A strip of b is three vectors wide. With kRows rows of a, the sums then fill the registers.
template <class Scalar, class Total, int kBytes, int kRows>
struct Kernel {
  using Vector [[gnu::vector_size(kBytes)]] = Scalar;
  static constexpr int64_t kLanes = kBytes / sizeof(Scalar);
  static constexpr int64_t kWidth = 3 * kLanes;

  template <int kHeight, int kVectors>
  [[gnu::always_inline]] static void add_tile(const Multiplication<Scalar, Total>& work, const Vector* strip,
                                              int64_t row, int64_t col, int64_t width) {
    Vector sums[kHeight][kVectors] = {};  // NOLINT(modernize-avoid-c-arrays): std::array would drop the attribute
    const int64_t terms = work.terms;
    const int64_t pitch = work.a_pitch;
    const int64_t step = work.a_step;
    const Scalar* a = work.a + row * pitch;
    for (int64_t k = 0; k < terms; ++k, a += step) {
#pragma GCC unroll 8
      for (int i = 0; i < kHeight; ++i) {
#pragma GCC unroll 3
        for (int j = 0; j < kVectors; ++j) sums[i][j] += a[i * pitch] * strip[3 * k + j];
      }
    }
    alignas(kBytes) std::array<std::array<Scalar, kVectors * kLanes>, kHeight> found;
#pragma GCC unroll 8
    for (int i = 0; i < kHeight; ++i) {
#pragma GCC unroll 3
      for (int j = 0; j < kVectors; ++j) std::memcpy(&found[i][j * kLanes], &sums[i][j], kBytes);
    }
    const Total scale = work.scale;
    for (int i = 0; i < kHeight; ++i) {
      Total* __restrict c = work.c + (row + i) * work.c_pitch + col;
      for (int64_t j = 0; j < width; ++j) c[j] += scale * found[i][j];
    }
  }

  template <int kVectors>
  [[gnu::always_inline]] static void add_strip(const Multiplication<Scalar, Total>& work, Vector* strip, int64_t col,
                                               int64_t width) {
    for (int64_t k = 0; k < work.terms; ++k) {
      const Scalar* from = work.b + k * work.b_pitch + col;
      if (width == kVectors * kLanes) {
        std::memcpy(&strip[3 * k], from, kVectors * kBytes);
      } else {
        strip[3 * k + kVectors - 1] = Vector{};
        std::memcpy(&strip[3 * k], from, width * sizeof(Scalar));
      }
    }
    int64_t row = 0;
    for (; row + kRows <= work.rows; row += kRows) add_tile<kRows, kVectors>(work, strip, row, col, width);
    for (; row < work.rows; ++row) add_tile<1, kVectors>(work, strip, row, col, width);
  }

  [[gnu::always_inline]] static void run(const Multiplication<Scalar, Total>& work) {
    Vector strip[3 * kPanelTerms];  // NOLINT(modernize-avoid-c-arrays)
    for (int64_t col = 0; col < work.cols; col += kWidth) {
      const int64_t width = std::min(kWidth, work.cols - col);
      if (width > 2 * kLanes) {
        add_strip<3>(work, strip, col, width);
      } else if (width > kLanes) {
        add_strip<2>(work, strip, col, width);
      } else {
        add_strip<1>(work, strip, col, width);
      }
    }
  }
};

template <class Scalar, class Total>
void multiply_anywhere(const Multiplication<Scalar, Total>& work) {
  Kernel<Scalar, Total, 16, 4>::run(work);
}

#ifdef __x86_64__
template <class Scalar, class Total>
[[gnu::target("avx2,fma")]] void multiply_in_avx2(const Multiplication<Scalar, Total>& work) {
  Kernel<Scalar, Total, 32, 4>::run(work);
}

template <class Scalar, class Total>
[[gnu::target("avx512f")]] void multiply_in_avx512(const Multiplication<Scalar, Total>& work) {
  Kernel<Scalar, Total, 64, 8>::run(work);
}
#endif

}  // namespace

std::span<const Multiplier> multipliers() {
  static const std::vector<Multiplier> all = [] {
    std::vector<Multiplier> found;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx512f"))
      found.push_back({64, multiply_in_avx512, multiply_in_avx512, multiply_in_avx512});
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
      found.push_back({32, multiply_in_avx2, multiply_in_avx2, multiply_in_avx2});
#endif
    found.push_back({16, multiply_anywhere, multiply_anywhere, multiply_anywhere});
    return found;
  }();
  return all;
}

}  // namespace normcheck
