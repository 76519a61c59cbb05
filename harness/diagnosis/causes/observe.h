#pragma once

#include "harness/run/call/loaded_case.h"

namespace normcheck {

// In a worker: what a forward norm does in the problem's dtype, as its y shows. Nothing for other operators.
Observations observe(const Problem& problem, const KernelInfo& kernel, const CallOptions& calling);

}  // namespace normcheck
