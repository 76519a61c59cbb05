#pragma once

#include "harness/cases/case.h"
#include "harness/files/toml.h"

namespace normcheck {

inline constexpr int64_t kMostCases = 2'000'000;

// The cases of one [[sweep]] of a suite in `folder`. Throws InputError.
std::vector<Case> expand_sweep(const TomlNode& sweep, const std::filesystem::path& folder);

}  // namespace normcheck
