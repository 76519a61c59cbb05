#pragma once

#include "harness/judge/result.h"
#include "harness/judge/stored.h"
#include "reference/bound/contract.h"

namespace normcheck {

// What one kernel gave.
struct Answer {
  Contract contract;
  std::vector<Stored> tensors;  // the inputs, and the outputs to judge
};

// For each answer, a result for each of its outputs. All answers have the same inputs, and the reference runs once for
// those that share a contract.
std::vector<std::vector<Result>> judge(const Problem& problem, const std::vector<Answer>& answers);

}  // namespace normcheck
