#pragma once

#include "harness/judge/output_judge.h"
#include "reference/description/contract.h"

namespace normcheck {

// What one kernel gave.
struct Answer {
  Contract contract;
  std::vector<Stored> tensors;  // the inputs, and the outputs to judge
};

// For each answer, a result for each of its outputs. All answers have the same inputs, and the reference runs once for
// those that share a contract. The results are the same on any number of threads.
std::vector<std::vector<Result>> judge(const Problem& problem, const std::vector<Answer>& answers, int threads = 1);

Harm harm_of(const Problem& problem, const Answer& answer, std::string_view name, const Contract& reading);

// Runs the fast reference over all rows. A shared output comes whole, with 0 for the row.
void stream_reference(const Problem& problem, const Contract& reading, Inputs& inputs, const Focus& focus,
                      const std::function<void(std::string_view output, int64_t row, const Expected&)>& use);

// Adds what an accumulated output started with, and hands the row to the judge.
void add_expected(OutputJudge& judge, int64_t row, const Expected& expected, const Problem& problem,
                  const Contract& reading);

}  // namespace normcheck
