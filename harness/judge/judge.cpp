#include "harness/judge/judge.h"

#include <atomic>
#include <deque>

#include "reference/description/operator.h"
#include "reference/description/rounding.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/text.h"
#include "support/threads.h"

namespace normcheck {
namespace {

std::vector<OutputJudge> judges_of(const Answer& answer) {
  std::vector<OutputJudge> judges;
  for (const Stored& stored : answer.tensors) {
    if (stored.tensor->is_output) judges.emplace_back(stored, answer.tensors);
  }
  return judges;
}

// Some rows of all the answers that admit one settled contract.
class Stretch {
 public:
  Stretch(const Problem& problem, const Contract& settled, const std::vector<const Answer*>& answers)
      : problem_(problem),
        settled_(settled),
        inputs_(answers.front()->tensors),
        reference_(reference_for(problem, settled, inputs_)) {
    for (const Answer* answer : answers) judges.push_back(judges_of(*answer));
  }

  void judge_rows(int64_t first, int64_t end) {
    for (int64_t row = first; row < end; ++row) {
      throw_if_interrupted();
      const auto give = [&](const Sink& sink) { reference_->row(row, sink); };
      in_two_stages(row, give, give);
    }
    if (first > 0) return;
    const auto finish = [&](const Sink& sink) { reference_->finish(sink); };
    in_two_stages(0, finish, [&](const Sink& sink) {
      for (int64_t row = 0; row < problem_.rows(); ++row) reference_->row(row, [](auto&&...) {});  // for their amax
      finish(sink);
    });
  }

  // Judges the outputs that come straight from the formula, and gives their names. Codes and scales go by rows.
  std::vector<std::string> judge_tiles(const Answer& first, int threads) {
    std::vector<std::string> done;
    for (const Tensor& tensor : reference_->tiles() == nullptr ? Tensors() : problem_.op().tensors(problem_)) {
      std::vector<OutputJudge*> its;
      for_judges_of(tensor.name, [&](OutputJudge& judge) { its.push_back(&judge); });
      const auto is_accumulated = [](const OutputJudge* judge) { return judge->output().accumulated; };
      if (!tensor.is_output || its.empty() || std::ranges::any_of(its, is_accumulated) ||
          reference_->tiles()->count(tensor.name) == 0)
        continue;
      judge_in_two_stages(*reference_->tiles(), its, first.tensors, threads, first.sample);
      for (OutputJudge* judge : its) {
        if (judge->is_only_blunt() &&
            is_cancelled(*reference_->tiles(), judge->output(), first.tensors, first.noise, first.sample))
          judge->take_zero_for_answer();
        if (!settled_.has_narrow_sums() || judge->verdict() == Verdict::fail) continue;
        if (const auto gain = undue_gain(problem_, settled_, *reference_->tiles(), judge->output(), first.tensors))
          judge->fail_for(*gain);
      }
      done.push_back(tensor.name);
    }
    return done;
  }

  // Says whether any output is left.
  bool leave_out(std::vector<std::string> outputs) {
    for (const std::vector<OutputJudge>& of_answer : judges) {
      for (const OutputJudge& judge : of_answer) {
        if (!contains(outputs, judge.name)) add_once(screened_.outputs, judge.name);
      }
    }
    reference_->focus(screened_);
    left_out_ = std::move(outputs);
    return !screened_.outputs.empty();
  }

  std::vector<std::vector<OutputJudge>> judges;  // of each answer

 private:
  struct UnclearedRuns {
    OutputJudge* judge;
    std::vector<Uncleared> runs;
    std::vector<double> cleared;
  };

  // A row, or what spans rows, is screened. Only where that does not clear it is it given again, with its full bounds.
  template <class Screen, class Simulate>
  void in_two_stages(int64_t row, Screen screen, Simulate simulate) {
    std::vector<UnclearedRuns> all;
    const auto first_of = [&](const OutputJudge& judge) { return row * judge.output().tensor->width(); };
    screen([&](std::string_view output, const Expected& plain) {
      for_judges_of(output, [&](OutputJudge& judge) {
        with_start(judge.output(), row, plain, problem_, settled_, [&](const Expected& expected) {
          std::vector<Uncleared> runs;
          judge.screen(first_of(judge), changed(expected, &Expected::cleared, expected.error),
                       [&](Uncleared run) { runs.push_back(run); });
          if (!runs.empty() && judge.verdict() != Verdict::fail)
            all.push_back({&judge, std::move(runs), {expected.error.begin(), expected.error.end()}});
        });
      });
    });
    if (all.empty()) return;
    Focus doubted;
    for (const UnclearedRuns& one : all) add_once(doubted.outputs, one.judge->name);
    reference_->focus(doubted);
    simulate([&](std::string_view output, const Expected& plain) {
      for (const auto& [judge, runs, cleared] : all) {
        if (judge->name != output) continue;
        with_start(judge->output(), row, plain, problem_, settled_,
                   [&, judge = judge, &runs = runs, &cleared = cleared](Expected full) {
                     full.cleared = cleared;
                     for (const Uncleared& run : runs)
                       judge->settle(run,
                                     [&](auto /*got*/) { return full.part(run.first - first_of(*judge), run.size); });
                   });
      }
    });
    reference_->focus(screened_);
  }

  template <class Use>
  void for_judges_of(std::string_view output, Use use) {
    if (contains(left_out_, output)) return;
    for (std::vector<OutputJudge>& of_answer : judges) {
      if (OutputJudge* judge = find_named(of_answer, output)) use(*judge);
    }
  }

  const Problem& problem_;
  const Contract& settled_;
  StoredInputs inputs_;
  std::unique_ptr<Reference> reference_;
  std::vector<std::string> left_out_;
  Focus screened_{.needs_bounds = false};
};

// A sum over the rows must keep its order, and each thread would have its own copy of large weights.
int64_t stretches_for(const Problem& problem, int threads) {
  constexpr int64_t kLeast = 1 << 19;  // elements
  const Operator& op = problem.op();
  // Several for each, since some rows cost more.
  const int64_t most =
      std::min({threads == 1 ? 1 : int64_t{3} * threads, problem.rows(), problem.rows() * problem.cols() / kLeast});
  const auto spans_rows = [](const Tensor& one) {
    return one.extent == Tensor::Extent::shared && (one.is_output || one.rows * one.cols > kLeast);
  };
  const bool is_one = most < 2 || std::ranges::any_of(op.tensors(problem), spans_rows) || op.couples_rows(problem);
  return is_one ? 1 : most;
}

std::vector<std::vector<OutputJudge>> judge_under(const Problem& problem, const Contract& settled,
                                                  const std::vector<const Answer*>& answers, int threads) {
  std::deque<Stretch> stretches;
  const std::vector<std::string> done =
      stretches.emplace_back(problem, settled, answers).judge_tiles(*answers.front(), threads);
  if (!stretches[0].leave_out(done)) return std::move(stretches[0].judges);
  const int64_t unit = problem.rows() < Bluntness::kStretch ? 1 : Bluntness::kStretch;  // rows
  const int64_t count = std::min(stretches_for(problem, threads), std::max<int64_t>(problem.rows() / unit, 1));
  for (int64_t i = 1; i < count; ++i) stretches.emplace_back(problem, settled, answers).leave_out(done);
  std::atomic<int64_t> next = 0;
  const auto start_of = [&](int64_t i) {
    return i == count ? problem.rows() : problem.rows() * i / count / unit * unit;
  };
  on_threads(std::min<int64_t>(count, threads), [&](int64_t /*thread*/) {
    for (int64_t i = next++; i < count; i = next++) stretches[i].judge_rows(start_of(i), start_of(i + 1));
  });
  std::vector<std::vector<OutputJudge>>& all = stretches[0].judges;
  for (int64_t i = 1; i < count; ++i) {
    for (size_t answer = 0; answer < all.size(); ++answer) {
      for (size_t output = 0; output < all[answer].size(); ++output)
        all[answer][output].append(stretches[i].judges[answer][output]);
    }
  }
  return std::move(all);
}

// A contract with roundings left open is met if any way to settle them is.
void keep_better(std::vector<Result>& best, const std::vector<OutputJudge>& judges, const Contract& settled) {
  for (size_t i = 0; i < judges.size(); ++i) {
    Result result = judges[i].result();
    result.output = judges[i].name;
    result.settled = settled.text();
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

// A contract only admits more. A formula's own roundings may hide a gain too, and then that is none of its business.
void excuse_gains(const Problem& problem, Answer answer, std::vector<Result>& results, int threads) {
  if (std::ranges::count(results, cause::kGain, &Result::cause) == 0) return;
  answer.contract.split_k = answer.contract.atomics = 0;
  const std::vector<Result> plain = judge(problem, {answer}, threads).front();
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].cause == cause::kGain && plain[i].verdict == Verdict::pass) results[i] = plain[i];
  }
}

}  // namespace

bool is_too_large_to_simulate(const Problem& problem, int64_t rows) {
  const bool needs_all = rows == 0 || problem.op().couples_rows(problem);
  return problem.op().work(problem) *
             (needs_all ? 1 : static_cast<double>(rows) / static_cast<double>(problem.rows())) >
         2e6;
}

void stream_reference(const Problem& problem, const Contract& settled, Inputs& inputs, const Focus& focus,
                      const std::function<void(std::string_view output, int64_t row, const Expected&)>& use) {
  int64_t row = 0;
  const Sink sink = [&](std::string_view output, const Expected& expected) { use(output, row, expected); };
  const std::unique_ptr<Reference> reference = reference_for(problem, settled, inputs);
  reference->focus(focus);
  for (; row < problem.rows(); ++row) {
    throw_if_interrupted();
    reference->row(row, sink);
  }
  row = 0;
  reference->finish(sink);
}

void with_start(const Stored& output, int64_t row, const Expected& expected, const Problem& problem,
                const Contract& settled, const std::function<void(const Expected&)>& use) {
  if (!output.accumulated) return use(expected);
  const Tensor& tensor = *output.tensor;
  std::vector<double> start;
  for (int64_t next = row; start.size() < expected.value.size(); ++next) start = start + output.start(next);
  const Grid grid = tensor.format->grid();
  // The start may lead the sum, and so pass through every addition and make an exact count inexact; and its own
  // addition.
  const double relative = column_sum_error(settled, tensor.extent == Tensor::Extent::shared ? problem.rows() : 0) + u;
  std::vector<double> errors(start.size());
  std::vector<double> allowances(start.size());
  for (size_t i = 0; i < start.size(); ++i) {
    const double value = expected.value[i];
    const double error = expected.error[i];
    if (tensor.format->bytes == 2 && error >= 0 && std::isfinite(value))  // it may be stored before it is added
      allowances[i] = std::max(grid.round(value + error) - value, value - grid.round(value - error));
    errors[i] = error + (std::isfinite(value) ? relative * (std::abs(start[i]) + std::abs(value)) : 0);
    start[i] += value;
  }
  use({start, errors, allowances, expected.status, {}, expected.reached});
}

void add_expected(OutputJudge& judge, int64_t row, const Expected& expected, const Problem& problem,
                  const Contract& settled) {
  with_start(judge.output(), row, expected, problem, settled, [&](const Expected& sum) { judge.add(row, sum); });
}

std::vector<std::vector<Result>> judge(const Problem& problem, const std::vector<Answer>& answers, int threads) {
  std::vector<std::vector<Result>> results(answers.size());
  if (answers.size() > 1 && problem.op().follows_answers) {
    std::ranges::transform(answers, results.begin(),
                           [&](const Answer& one) { return judge(problem, {one}, threads).front(); });
    return results;
  }
  std::vector<std::vector<Contract>> admitted;
  std::vector<Contract> distinct;
  for (const Answer& answer : answers) {
    for (const Contract& settled : admitted.emplace_back(settled_contracts(problem, answer.contract))) {
      if (!contains(distinct, settled)) distinct.push_back(settled);
    }
  }
  for (const Contract& settled : distinct) {
    std::vector<const Answer*> admitting;
    for (size_t i = 0; i < answers.size(); ++i) {
      if (contains(admitted[i], settled)) admitting.push_back(&answers[i]);
    }
    const std::vector<std::vector<OutputJudge>> judges = judge_under(problem, settled, admitting, threads);
    for (size_t i = 0; i < admitting.size(); ++i)
      keep_better(results[admitting[i] - answers.data()], judges[i], settled);
  }
  for (size_t i = 0; i < answers.size(); ++i) {
    excuse_gains(problem, answers[i], results[i], threads);
    if (!may_mistake_nan(answers[i], results[i])) continue;
    Answer again = answers[i];
    for (Stored& stored : again.tensors) stored.poison_tells = false;
    results[i] = judge(problem, {again}, threads).front();
  }
  return results;
}

}  // namespace normcheck
