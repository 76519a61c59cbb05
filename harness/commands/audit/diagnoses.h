// The failures of many specimens, explained side by side.
#pragma once

#include "harness/commands/sweep/sweep.h"

namespace normcheck {

inline std::string specimen_of(const std::string& kernel) { return kernel.substr(0, kernel.find("/training")); }

// Results that are diagnosed together: all those of a specimen, or those of one of its cases.
struct Piece {
  std::vector<const Result*> results;
  bool is_whole;
};

// For each specimen that fails. One case shows least, so its advice is the likeliest to hide a fault: `alone` of the
// failing cases get a piece of their own.
std::vector<Piece> pieces_of(const std::vector<Result>& results, int64_t alone);
std::vector<std::vector<Failure>> failures_of(const std::vector<Piece>& pieces, const Sweep& sweep);

}  // namespace normcheck
