#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

namespace normcheck {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// The largest power of two that is no greater than |value|.
inline double binade(double value) {
  return std::bit_cast<double>(std::bit_cast<uint64_t>(value) & 0x7FF0'0000'0000'0000);
}

// The finite values of a number format, and how a real is rounded onto them.
struct Grid {
  double epsilon;  // the spacing at 1, were there no least spacing
  double least;    // the spacing of subnormals; 1 for integers
  double lowest;
  double highest;
  bool saturates = false;

  [[nodiscard]] double ulp(double value) const { return std::max(binade(value) * epsilon, least); }

  // To nearest, ties to even, in one step. What then lies out of range saturates or becomes infinite.
  [[nodiscard]] double round(double value) const {
    const double magnitude = std::min(std::abs(value), 4 * std::max(highest, -lowest));
    // Doubles just above 2^52 ulp are one ulp apart, so this addition does the rounding.
    const double shifter = epsilon > 0x1p-52 ? ulp(magnitude) * 0x1p52 : 0;
    const double rounded = std::copysign((magnitude + shifter) - shifter, value);
    const double above = saturates ? highest : kInfinity;
    const double below = saturates ? lowest : -kInfinity;
    const double capped = rounded > highest ? above : rounded;
    return rounded < lowest ? below : capped;
  }

  [[nodiscard]] Grid saturating() const { return {epsilon, least, lowest, highest, true}; }
};

}  // namespace normcheck
