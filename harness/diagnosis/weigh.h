#pragma once

#include "harness/diagnosis/examiner.h"
#include "harness/diagnosis/severity.h"

namespace normcheck {

// Of wrong values of one kernel.
Severity severity_of(const Results& failed, const KernelInfo& kernel, Prober& prober);

}  // namespace normcheck
