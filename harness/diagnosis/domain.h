#pragma once

#include <map>

#include "harness/diagnosis/prober.h"

namespace normcheck {

// A `where` that keeps all of the tried cases on which the kernel ran, and none of these crashes; empty if there is
// none. The crashes come smallest first.
std::string domain_without_crashes(const std::vector<const Result*>& crashes,
                                   const std::map<const Case*, Verdict>& tried, const KernelInfo& kernel,
                                   Prober& prober);

}  // namespace normcheck
