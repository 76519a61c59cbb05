#pragma once

#include "harness/run/call/loaded_case.h"

namespace normcheck {

// In a worker: what the kernel would have to declare besides, to pass the few `cases` and all the `further` ones.
Advice find_advice(std::span<const Case> cases, std::span<const Case> further, const KernelInfo& kernel,
                   const std::vector<std::string>& unjudged, const CallOptions& calling);

}  // namespace normcheck
