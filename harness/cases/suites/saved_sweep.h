#pragma once

#include "harness/cases/case.h"
#include "support/files/toml.h"

namespace normcheck {

// The cases of one [[saved]] of a suite in `folder`. Throws InputError.
std::vector<Case> expand_saved(const TomlNode& entry, const std::filesystem::path& folder);

}  // namespace normcheck
