// exp to some 15 digits, with the same bits on every machine, which libm does not promise.
#pragma once

#include <numbers>

#include "reference/formats/grid.h"

namespace normcheck {

// 2^k times the Taylor series of what is left, with no branch and in short chains, so that it vectorizes well.
inline double exponential(double x) {
  constexpr double kRounder = 0x1.8p52;
  // NOLINTNEXTLINE(modernize-use-std-numbers)
  constexpr double kLn2High = 0x1.62E42FEEp-1;  // short, so that k times it is exact
  constexpr double kLn2Low = 0x1.A39EF35793C76p-33;
  const double shifted = x * std::numbers::log2e + kRounder;  // its low bits are k
  const double k = shifted - kRounder;
  const double r = (x - k * kLn2High) - k * kLn2Low;
  const double r2 = r * r;
  const double r4 = r2 * r2;
  const auto four_terms = [&](double n, double factorial) {
    return (1 / factorial + r * (1 / (factorial * (n + 1)))) +
           r2 * (1 / (factorial * (n + 1) * (n + 2)) + r * (1 / (factorial * (n + 1) * (n + 2) * (n + 3))));
  };
  const double series = 1 + r * (four_terms(1, 1) + r4 * (four_terms(5, 120) + r4 * four_terms(9, 362880)));
  const double power = series * std::bit_cast<double>((std::bit_cast<uint64_t>(shifted) + 1023) << 52);
  const double capped = x > 709 ? kInfinity : power;
  return x < -700 ? 0 : capped;
}

}  // namespace normcheck
