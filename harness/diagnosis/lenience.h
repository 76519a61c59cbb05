// What a kernel gets away with under its declaration, though its user would want to know. Each gives the warnings.
#pragma once

#include "harness/diagnosis/prober.h"

namespace normcheck {

// A kernel that has not declared `strides` does not fail on views: those results become `unsupported`.
std::vector<std::string> excuse_views(std::vector<Result>& results, const std::vector<Backend>& backends,
                                      Prober& prober);

// Passes that are far off, and hold only since the default contract admits a poor method.
std::vector<std::string> lax_passes(const std::vector<Result>& results, const std::vector<Backend>& backends,
                                    Prober& prober);

}  // namespace normcheck
