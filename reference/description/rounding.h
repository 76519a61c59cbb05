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

inline bool is_power_of_two(double value) { return value == binade(value); }

// The relative error of dividing by a scale: a reciprocal and a product, and the inversion of a scale that the kernel
// keeps as a multiplier. A power of two scales exactly, so a plain cast is held to the last bit.
inline double scaling_error(double scale) { return is_power_of_two(scale) ? 0 : 3 * u; }

// The absolute error, in codes, of adding a zero point in f32 before the rounding: half an ulp of a sum below 256.
inline double zero_point_error(double zero) { return zero == 0 ? 0 : 128 * u; }

}  // namespace normcheck
