#pragma once

#include "harness/commands/sweep/run_options.h"
#include "harness/run/workers/messages.h"

namespace normcheck {

// What one kernel really does for one operator, its backward pass included.
struct Inference {
  std::string impl;
  std::string op;
  std::vector<std::pair<std::string, Observations>> by_dtype;
  // What it must declare besides, with the tightest contract that it meets. None if no contract makes it pass.
  std::optional<DeclarationText> declaration;
  std::vector<std::string> warnings;
};

// For the first `most` kernels by name. The suite given is the one that the contract is confirmed on. Throws
// InputError.
std::vector<Inference> infer(const RunOptions& options, size_t most = SIZE_MAX);

std::string describe(const Inference& inference);

}  // namespace normcheck
