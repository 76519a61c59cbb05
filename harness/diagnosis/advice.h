#pragma once

#include "harness/diagnosis/causes/table.h"
#include "harness/run/call/loaded_case.h"

namespace normcheck {

// In a worker: what the kernel would have to declare besides, to pass the few `cases` and all the `further` ones.
Advice find_advice(std::span<const Case> cases, std::span<const Case> further, const KernelInfo& kernel,
                   const std::vector<std::string>& unjudged, const CallOptions& calling);

// Whether the advice speaks of something else than the cause, and clears it only because the errors are alike in size.
bool would_hide(const DeclarationText& advice, const Cause& cause);

}  // namespace normcheck
