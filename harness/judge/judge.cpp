#include "harness/judge/judge.h"

#include "harness/judge/output_judge.h"
#include "reference/bound/accumulation.h"
#include "reference/description/operator.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::vector<OutputJudge> judges_of(const Answer& answer) {
  std::vector<OutputJudge> judges;
  for (const Stored& stored : answer.tensors) {
    if (stored.tensor->is_output) judges.emplace_back(stored, answer.tensors);
  }
  return judges;
}

// A contract with roundings left open is met if any way to settle them is.
void keep_better(std::vector<Result>& best, const std::vector<OutputJudge>& judges, const Contract& reading) {
  for (size_t i = 0; i < judges.size(); ++i) {
    Result result = judges[i].result();
    result.output = judges[i].name;
    result.reading = reading.text();
    if (i == best.size()) {
      best.push_back(std::move(result));
    } else if (std::tie(result.verdict, result.score) < std::tie(best[i].verdict, best[i].score)) {
      best[i] = std::move(result);
    }
  }
}

// A NaN that is due may have come from an input with the very bits that mark an unwritten element.
bool may_mistake_nan(const Answer& answer, const std::vector<Result>& results) {
  const auto is_doubtful = [](const Result& one) {
    return one.cause == cause::kUnwritten && std::isnan(one.worst.exact);
  };
  const auto may_mislead = [](const Stored& one) { return !one.tensor->is_output && one.resembles_poison(); };
  return std::ranges::any_of(results, is_doubtful) && std::ranges::any_of(answer.tensors, may_mislead);
}

}  // namespace

void stream_reference(const Problem& problem, const Contract& reading, Inputs& inputs,
                      const std::function<void(std::string_view output, int64_t row, const Expected&)>& use) {
  int64_t row = 0;
  const Sink sink = [&](std::string_view output, const Expected& expected) { use(output, row, expected); };
  const std::unique_ptr<Reference> reference = problem.op().reference.fast(problem, reading, inputs);
  for (; row < problem.rows(); ++row) reference->row(row, sink);
  row = 0;
  reference->finish(sink);
}

void add_expected(OutputJudge& judge, int64_t row, const Expected& expected, const Problem& problem,
                  const Contract& reading) {
  if (!judge.output().accumulated) return judge.add(row, expected);
  const Tensor& tensor = *judge.output().tensor;
  std::vector<double> start;
  for (int64_t next = row; start.size() < expected.value.size(); ++next) start = start + judge.output().start(next);
  accumulate(start, expected, *tensor.format, reading, tensor.extent == Tensor::Extent::shared ? problem.rows() : 0,
             [&](const Expected& sum) { judge.add(row, sum); });
}

std::vector<std::vector<Result>> judge(const Problem& problem, const std::vector<Answer>& answers) {
  std::vector<std::vector<Result>> results(answers.size());
  std::vector<std::vector<Contract>> admitted;
  std::vector<Contract> distinct;
  for (const Answer& answer : answers) {
    for (const Contract& reading : admitted.emplace_back(readings(problem, answer.contract))) {
      if (!contains(distinct, reading)) distinct.push_back(reading);
    }
  }
  for (const Contract& reading : distinct) {
    std::vector<std::vector<OutputJudge>> judges(answers.size());
    for (size_t i = 0; i < answers.size(); ++i) {
      if (contains(admitted[i], reading)) judges[i] = judges_of(answers[i]);
    }
    StoredInputs inputs(answers.front().tensors);
    stream_reference(problem, reading, inputs, [&](std::string_view output, int64_t row, const Expected& expected) {
      for (std::vector<OutputJudge>& of_answer : judges) {
        if (OutputJudge* judge = find_named(of_answer, output)) add_expected(*judge, row, expected, problem, reading);
      }
    });
    for (size_t i = 0; i < answers.size(); ++i) keep_better(results[i], judges[i], reading);
  }
  for (size_t i = 0; i < answers.size(); ++i) {
    if (!may_mistake_nan(answers[i], results[i])) continue;
    Answer again = answers[i];
    for (Stored& stored : again.tensors) stored.poison_tells = false;
    results[i] = judge(problem, {again}).front();
  }
  return results;
}

}  // namespace normcheck
