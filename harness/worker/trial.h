#pragma once

#include <functional>

#include "harness/cases/case.h"
#include "harness/worker/messages.h"

namespace normcheck {

// Runs `code`, which is that of the request's kernel with this index, so that a crash or a hang can be put down to it.
using Watch = std::function<void(size_t kernel, const std::function<void()>& code)>;

// Runs each kernel on the case and judges it. The results come kernel by kernel, one for each output.
std::vector<Result> run_trial(const Case& subject, const std::vector<KernelInfo>& kernels, int threads,
                              const Watch& watch);

// The results of a kernel that gave no outputs.
std::vector<Result> results_without_outputs(const Case& subject, const KernelInfo& kernel, Verdict verdict,
                                            const std::string& cause);

std::string undeclared(std::string_view feature);

}  // namespace normcheck
