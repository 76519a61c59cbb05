// Times and their changes, as a table shows them.
#pragma once

#include <fmt/core.h>

#include <cmath>
#include <string>

#include "harness/run/timing/estimate.h"

namespace normcheck {

// Three digits, and never an exponent.
inline std::string rounded(double value) {
  int decimals = 0;
  while (decimals < 6 && value * std::pow(10, decimals) < 99.95) ++decimals;
  return fmt::format("{:.{}f}", value, decimals);
}

inline std::string duration_text(double ns) {
  for (const char* unit : {"ns", "µs", "ms"}) {
    if (ns < 999.5) return rounded(ns) + " " + unit;
    ns /= 1000;
  }
  return rounded(ns) + " s";
}

// "±3%": to the farther end of the interval.
inline std::string spread_text(const Estimate& time) {
  return fmt::format("±{:.0f}%", 100 * std::max(time.high - time.median, time.median - time.low) / time.median);
}

inline std::string change_text(double factor) { return fmt::format("{:+.1f}%", 100 * factor - 100); }

}  // namespace normcheck
