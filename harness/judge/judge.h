#pragma once

#include "harness/judge/cancelled.h"
#include "reference/description/contract.h"

namespace normcheck {

// What one kernel gave.
struct Answer {
  Contract contract;
  std::vector<Stored> tensors;  // the inputs, and the outputs to judge
  TileSample sample;            // for a formula. That of the first answer holds for all
  double noise = kNoiseOfReference;
};

// For each answer, a result for each of its outputs. All answers have the same inputs, and the reference runs once for
// those that share a contract. The results are the same on any number of threads.
std::vector<std::vector<Result>> judge(const Problem& problem, const std::vector<Answer>& answers, int threads = 1);

// Whether a diagnosis makes do with a formula's screen, widened by the margin of the worst element.
// With `rows`, it needs only so many.
bool is_too_large_to_simulate(const Problem& problem, int64_t rows = 0);

Harm harm_of(const Problem& problem, const Answer& answer, const Result& result);

// Runs the fast reference over all rows. A shared output comes whole, with 0 for the row.
void stream_reference(const Problem& problem, const Contract& settled, Inputs& inputs, const Focus& focus,
                      const std::function<void(std::string_view output, int64_t row, const Expected&)>& use);

// Adds what an accumulated output started with, and hands the row on.
void with_start(const Stored& output, int64_t row, const Expected& expected, const Problem& problem,
                const Contract& settled, const std::function<void(const Expected&)>& use);
// The same, to the output's judge.
void add_expected(OutputJudge& judge, int64_t row, const Expected& expected, const Problem& problem,
                  const Contract& settled);

}  // namespace normcheck
