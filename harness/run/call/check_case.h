#pragma once

#include "harness/run/call/loaded_case.h"

namespace normcheck {

// Runs each kernel on the case and judges it. Each is also run on the last row alone, and unless the case is large
// once more, to see whether its bits stay. The results come kernel by kernel, one for each output.
std::vector<Result> check_case(const Case& test_case, const std::vector<KernelInfo>& kernels,
                               const CallOptions& calling);

}  // namespace normcheck
