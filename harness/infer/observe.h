#pragma once

#include "harness/worker/trial.h"

namespace normcheck {

// In a worker: what a forward norm does in the problem's dtype, as its y shows. Nothing for other operators.
Observations observe(const Problem& problem, const KernelInfo& kernel, const Rig& rig);

}  // namespace normcheck
