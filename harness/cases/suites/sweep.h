#pragma once

#include "harness/cases/case.h"
#include "support/files/toml.h"

namespace normcheck {

inline constexpr int64_t kMostCases = 2'000'000;

// One [[sweep]] of a suite, read and checked. Its cases are made only once the whole suite is known to be small enough.
struct PlannedSweep {
  double size = 0;  // at the least
  std::vector<std::string> warnings;
  std::function<std::vector<Case>()> cases;  // throws InputError
};

// `folder` is the suite's. Throws InputError.
PlannedSweep plan_sweep(const TomlNode& sweep, const std::filesystem::path& folder);

}  // namespace normcheck
