#pragma once

#include "harness/worker/trial.h"

namespace normcheck {

// In a worker: what the kernel would have to declare besides to pass all of these cases. Empty if nothing does it.
Declaration find_habits(const std::vector<Case>& cases, const KernelInfo& kernel,
                        const std::vector<std::string>& unjudged, const Rig& rig);

}  // namespace normcheck
