// What single roundings and sums may cost. Every bound is built from these.
#pragma once

#include <bit>
#include <cmath>

#include "reference/description/contract.h"
#include "reference/formats/grid.h"

namespace normcheck {

// The share of a bound that the fast reference may use up. Each run checks that against the exact one.
inline constexpr double kReferenceShare = 0x1p-10;

// The relative error of one f32 operation, with that share on top.
inline constexpr double u = 0x1p-24 * (1 + 2 * kReferenceShare);

// What flushing a subnormal f32 to zero loses. The judge adds it to every error.
inline constexpr double kFlush = 0x1p-126;

// Beyond this relative error a bound says nothing.
inline constexpr double kTooWide = 0.25;

// An intermediate above this may overflow f32.
inline constexpr double kNearOverflow = 0x1p124;

// A sum of n terms along a row errs by at most this times the sum of their magnitudes.
inline double row_sum_error(const Contract& contract, int64_t n) {
  const int64_t tree = std::bit_width(static_cast<uint64_t>(contract.lanes - 1));
  return u * static_cast<double>(std::min({n, (n + contract.lanes - 1) / contract.lanes + tree, contract.depth}));
}

// The same down a column.
inline double column_sum_error(const Contract& contract, int64_t rows) {
  return u * static_cast<double>(std::min(rows, contract.batch_depth));
}

inline double exp_error(const Contract& contract) { return static_cast<double>(2 * contract.exp_ulps + 1) * u; }

// What a tensor core loses on a sum of n products, relative to their magnitudes, beyond what f32 additions would. It
// cuts each term and the sum so far off at `sum_bits` below the largest, and the new sum again; a block has 4 terms or
// more. TF32 cuts each of two factors off at 11 bits.
inline double matrix_unit_error(const Contract& contract, int64_t n, bool is_tf32) {
  const auto run = static_cast<double>(std::min(n, contract.promote_every));
  const double cuts = contract.sum_bits == Contract::kUnlimited ? 0 : run + 3 * std::ceil(run / 4);
  return std::ldexp(cuts, -static_cast<int>(std::min<int64_t>(contract.sum_bits, 64))) + (is_tf32 ? 0x1p-9 : 0);
}

inline bool is_power_of_two(double value) { return value == binade(value); }

// The relative error of dividing by a scale: a reciprocal and a product, and the inversion of a scale that the kernel
// keeps as a multiplier. A power of two scales exactly, so a plain cast is held to the last bit.
inline double scaling_error(double scale) { return is_power_of_two(scale) ? 0 : 3 * u; }

// The absolute error, in codes, of adding a zero point in f32 before the rounding: half an ulp of a sum below 256.
inline double zero_point_error(double zero) { return zero == 0 ? 0 : 128 * u; }

}  // namespace normcheck
