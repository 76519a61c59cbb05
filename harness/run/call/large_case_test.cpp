#include <gtest/gtest.h>

#include "harness/judge/judge.h"
#include "harness/run/call/operand.h"

namespace normcheck {
namespace {

auto figures_of(const Result& one) {
  return std::tuple(one.verdict, one.cause, one.score, one.max_ulp, one.max_abs, one.worst.row, one.worst.col);
}

// The answer is the reference's own, rounded, with an error planted in a few rows.
void expect_same_results(const std::string& id, double error) {
  const Case test_case = Case::parse(id);
  const Problem& problem = test_case.problem();
  const Tensors tensors = test_case.tensors();
  const std::vector<Operand> inputs = make_inputs(test_case, tensors);
  const Operand y(*find_named(tensors, "y"), problem);
  Answer answer{settled_contracts(problem, Contract()).front()};
  for (const Operand& input : inputs) answer.tensors.push_back(input.stored());
  answer.tensors.push_back(y.stored());

  StoredInputs stored(answer.tensors);
  OutputJudge plain(y.stored(), answer.tensors);
  stream_reference(problem, answer.contract, stored, {},
                   [&](std::string_view output, int64_t row, const Expected& expected) {
                     if (output != "y") return;
                     std::vector<double> values(expected.value.begin(), expected.value.end());
                     if (row % 401 == 400) values[row % values.size()] *= 1 + error * static_cast<double>(row % 7);
                     y.stored().tensor->format->store(values, y.stored().at(row));
                     plain.add(row, expected);
                   });
  for (const int threads : {1, 3})
    EXPECT_EQ(figures_of(judge(problem, {answer}, threads)[0][0]), figures_of(plain.result())) << id << " " << error;
}

TEST(LargeCases, GetTheSameResultsWithTheScreenAndOnThreads) {
  for (const char* id : {"layer_norm/f32/2100x777", "layer_norm/f16/2100x777/offset=10", "rms_norm/bf16/2100x777",
                         "rms_norm/f32/2100x777/zero_centered=true", "softmax/f32/2100x777"}) {
    for (const double error : {0.0, 3e-8, 2e-6, 1e-3, kInfinity}) expect_same_results(id, error);
  }
}

}  // namespace
}  // namespace normcheck
