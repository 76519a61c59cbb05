#pragma once

#include "harness/run/call/loaded_case.h"

namespace normcheck {

// In a worker: what the kernel would have to declare besides to pass all of these cases. Empty if nothing does it.
DeclarationText find_advice(const std::vector<Case>& cases, const KernelInfo& kernel,
                            const std::vector<std::string>& unjudged, const CallOptions& calling);

}  // namespace normcheck
