#include "harness/diagnosis/causes/fit.h"

#include <chrono>
#include <deque>
#include <utility>

#include "harness/diagnosis/causes/proof.h"
#include "harness/judge/output_judge.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

class AlteredInputs : public StoredInputs {
 public:
  AlteredInputs(const Mutation& mutation, const CallTensors& call)
      : StoredInputs(call.tensors), mutation_(mutation), call_(call) {}

  std::span<const double> read(std::string_view tensor, int64_t row) override {
    if (!mutation_.input) return StoredInputs::read(tensor, row);
    auto& [last, changed] = changed_[std::string(tensor)];
    if (std::exchange(last, row) == row) return changed;
    const std::span<const double> stored = StoredInputs::read(tensor, row);
    changed.assign(stored.begin(), stored.end());
    mutation_.input(call_, tensor, row, changed);
    return changed;
  }

  std::span<const std::byte> read_elements(std::string_view tensor, int64_t cols, int64_t first,
                                           std::span<double> values) override {
    // NOLINTNEXTLINE(bugprone-parent-virtual-call): that one goes through read()
    return mutation_.input ? Inputs::read_elements(tensor, cols, first, values)
                           : StoredInputs::read_elements(tensor, cols, first, values);
  }

  void before_amax(int64_t row, std::span<double> values) override {
    if (mutation_.before_amax) mutation_.before_amax(call_, row, values);
  }

 private:
  const Mutation& mutation_;
  const CallTensors& call_;
  std::map<std::string, std::pair<std::optional<int64_t>, std::vector<double>>> changed_;  // the last row of each
};

// Other options may give a tensor another size. Then the kernel's memory is no answer to that problem.
bool fits_memory(const Problem& problem, const std::vector<Stored>& memory) {
  return std::ranges::all_of(problem.op().tensors(problem), [&](const Tensor& tensor) {
    const Stored* stored = find_named(memory, tensor.name);
    return stored == nullptr || (stored->tensor->extent == tensor.extent && stored->tensor->rows == tensor.rows &&
                                 stored->tensor->cols == tensor.cols);
  });
}

// With `margin`, the errors are the screen's, which are widened by that.
PredictedRow predicted_by(const Mutation& mutation, int64_t row, const Expected& expected,
                          std::optional<double> margin) {
  PredictedRow predicted{row,
                         {expected.value.begin(), expected.value.end()},
                         {expected.error.begin(), expected.error.end()},
                         {expected.allowance.begin(), expected.allowance.end()}};
  predicted.allowance.resize(predicted.value.size());
  for (size_t i = 0; i < predicted.value.size(); ++i) {
    double& error = predicted.error[i];
    // The screen gives up on a wide bound.
    const bool is_open = margin && (mutation.may_leave_no_bound || (error == 0 && !mutation.contract.empty()));
    error = is_open ? kAnything : error * margin.value_or(1);
    if (mutation.overflows && std::isinf(predicted.value[i])) error = 0;
  }
  return predicted;
}

// Where other lines predict an overflow, kernels differ in what they make of it.
std::vector<double> reached_in(const PredictedRow& predicted, const Expected& expected, const Mutation& mutation) {
  std::vector<double> reached(predicted.value.size());
  for (size_t i = 0; i < reached.size(); ++i)
    reached[i] = admits_nan(expected.status_of(i)) || (mutation.lines && !std::isfinite(predicted.value[i])) ? 1 : 0;
  return reached;
}

// None of the cases may fail under it, and a third of the failures must be decided. Most mutations fail at once, so
// `add_probe` makes each further one only when it is needed. It returns whether there was any.
bool mutation_fits(const Mutation& mutation, const std::deque<Probe>& probes, const std::function<bool()>& add_probe) {
  int mended = 0;
  int unsettled = 0;
  for (size_t i = 0; i < probes.size() || add_probe(); ++i) {
    const Probe& probe = probes[i];
    if (probe.test_case.problem().cols() < mutation.least_cols) continue;
    const Verdict verdict = probe.verdict_under(mutation);
    if (verdict == Verdict::fail) return false;
    if (probe.failed) ++(verdict == Verdict::pass || mutation.may_leave_no_bound ? mended : unsettled);
  }
  return mended > 0 && 2 * mended >= unsettled;
}

Likeness likeness_on(const Mutation& mutation, const std::deque<Probe>& probes,
                     const std::function<bool()>& add_probe) {
  Likeness likeness;
  if (!mutation.is_habit() && !mutation.lines) return likeness;
  for (size_t i = 0; !likeness.is_hopeless() && (i < probes.size() || add_probe()); ++i) {
    if (probes[i].failed) likeness += probes[i].pattern().likeness_to(mutation);
  }
  return likeness;
}

struct Candidate {
  const Cause* cause;
  const Mutation* mutation;
  Likeness likeness;  // of an imitation, or of another change of a formula
  int64_t contradictions = 0;
};

// The pattern of a mutation with noise costs less than its bounds do, so it is tried first.
std::optional<Candidate> noisy_candidate(const Cause& cause, const Mutation& mutation, const std::deque<Probe>& probes,
                                         const std::function<bool()>& add_probe) {
  const Likeness likeness = likeness_on(mutation, probes, add_probe);
  if (!likeness.reproduces() || !mutation_fits(mutation, probes, add_probe)) return std::nullopt;
  return Candidate{&cause, &mutation, likeness};
}

// The first mutation that fits; or of imitations, the best.
std::optional<Candidate> candidate_of(const Cause& cause, const std::deque<Probe>& probes,
                                      const std::function<bool()>& add_probe) {
  std::optional<Candidate> best;
  for (const Mutation& mutation : cause.mutations) {
    if (mutation.noise) {
      if (!best) best = noisy_candidate(cause, mutation, probes, add_probe);
      continue;
    }
    if (best && best->likeness.reproduces() && best->likeness.unexplained() < kNextToNothing / 10) break;
    if (!mutation.only_imitates && !mutation_fits(mutation, probes, add_probe)) continue;
    const Likeness likeness =
        cause.loose && !mutation.imitation ? Likeness() : likeness_on(mutation, probes, add_probe);
    if (!mutation.imitation) return Candidate{&cause, &mutation, likeness};
    const bool may_be_it = likeness.reproduces() || (likeness.is_open() && !mutation.only_imitates);
    if (may_be_it && (!best || likeness.unexplained() < best->likeness.unexplained()))
      best = {&cause, &mutation, likeness};
  }
  return best;
}

// Of the hundreds of mutations, one hits a lone number that is off by only a few times its bound.
bool may_be_luck(const std::deque<Probe>& probes) {
  constexpr double kLeastOdds = 100;
  double odds = 1;
  for (const Probe& probe : probes) {
    if (!probe.failed) continue;
    if (probe.tensor().rank > 0 || probe.pattern().got.size() != 1) return false;
    const ErrorPattern& pattern = probe.pattern();
    odds *= std::max(std::abs(pattern.got[0] - pattern.due[0]) / pattern.units[0], 1.0);
  }
  return odds < kLeastOdds;
}

bool is_borne_out(const Candidate& candidate, const std::deque<Probe>& probes) {
  if (candidate.mutation->is_habit()) return candidate.likeness.reproduces();
  if (may_be_luck(probes)) return false;
  if (candidate.cause->proof == Proof::none) return true;
  std::vector<const ErrorPattern*> patterns;
  for (const Probe& probe : probes) {
    if (probe.failed) patterns.push_back(&probe.pattern());
  }
  return bear_out(patterns, candidate.cause->proof);
}

// Within a wide bound a change may fit, though it accounts for none of the errors, or another one for far more.
void keep_most_alike(std::vector<Candidate>& candidates) {
  double least = 1;
  for (const Candidate& one : candidates) least = std::min(least, one.likeness.unexplained());
  std::erase_if(candidates, [&](const Candidate& one) {
    return one.likeness.weight > 0 && one.likeness.unexplained() >= std::min(2 * least + kNextToNothing, 1.0);
  });
}

std::vector<Candidate> candidates_for(const KernelInfo& kernel, const std::deque<Probe>& probes,
                                      const std::function<bool()>& add_probe,
                                      const std::function<const std::deque<Probe>&()>& controls) {
  std::vector<Candidate> candidates;
  // Someone waits for tensors in hand. The generic causes come last, and are few.
  constexpr std::chrono::milliseconds kPatience(2500);
  const auto start = std::chrono::steady_clock::now();
  for (const Cause& cause : causes_for(find_operator(kernel.op))) {
    const Mutation& first = cause.mutations.front();
    const bool is_of_a_line = (first.lines || first.only_imitates) && !cause.has_a_count();
    if (is_of_a_line && kernel.runs_once && is_too_large_to_simulate(probes.front().test_case.problem()) &&
        std::chrono::steady_clock::now() - start > kPatience)
      continue;
    // Imitations are many and come last, and none can do better than a change that leaves next to nothing.
    const bool is_settled =
        (first.only_imitates || first.noise || cause.loose) &&
        std::ranges::any_of(candidates, [](const Candidate& one) {
          return !one.mutation->is_habit() && one.likeness.reproduces() && one.likeness.unexplained() < kNextToNothing;
        });
    if (is_settled || !suits(cause, kernel.may_be_on_gpu)) continue;
    if (const std::optional<Candidate> candidate = candidate_of(cause, probes, add_probe))
      candidates.push_back(*candidate);
  }
  // Any change that spoils a result fits a NaN, so there it must also leave the cases that pass as they are.
  if (std::ranges::none_of(probes, &Probe::fails_by_value)) {
    std::erase_if(candidates, [&](const Candidate& one) {
      std::vector<Verdict> verdicts;
      for (const Probe& control : controls()) verdicts.push_back(control.verdict_under(*one.mutation));
      return contains(verdicts, Verdict::fail) ||
             2 * std::ranges::count(verdicts, Verdict::pass) < std::ssize(verdicts);
    });
  }
  keep_most_alike(candidates);
  // A widened bound shows nothing beside an imitation that has the very errors.
  if (std::ranges::any_of(candidates,
                          [](const Candidate& one) { return one.mutation->imitation && one.likeness.reproduces(); }))
    std::erase_if(candidates, [](const Candidate& one) { return one.cause->loose && !one.mutation->is_habit(); });
  // What a line of the formula accounts for needs no other cause beside it, and what any does needs no vague one.
  for (const auto is_better :
       {+[](const Cause& one) { return !one.kind.empty(); }, +[](const Cause& one) { return !one.is_vague; }}) {
    const auto accounts = [&](const Candidate& one) { return is_better(*one.cause) && is_borne_out(one, probes); };
    if (std::ranges::any_of(candidates, accounts))
      std::erase_if(candidates, [&](const Candidate& one) { return !is_better(*one.cause); });
  }
  return candidates;
}

// Few failures, and those in few or coarse values, can fit by coincidence.
bool is_thin(const std::deque<Probe>& probes) {
  const auto is_rich = [](const Probe& one) {
    return one.failed && one.tensor().format->bytes > 1 && one.tensor().cols >= 64;
  };
  const auto counts = [](const Probe& one) { return one.failed && one.tensor().rank > 0; };
  return std::ranges::count_if(probes, counts) <= 2 && std::ranges::none_of(probes, is_rich);
}

// Drops those that predict a failure on a control, which the kernel passes; but only if one is left that predicts none,
// since the right cause of a fault that starts at some size does that too. A loose one never predicts a failure,
// so it counts as left only where the failures are too few to trust an exact fit.
void weed_out(std::vector<Candidate>& candidates, const std::deque<Probe>& controls, bool thin) {
  int64_t fewest = std::ssize(controls);
  for (Candidate& candidate : candidates) {
    candidate.contradictions = std::ranges::count_if(
        controls, [&](const Probe& one) { return one.verdict_under(*candidate.mutation) == Verdict::fail; });
    if (thin || !candidate.cause->loose) fewest = std::min(fewest, candidate.contradictions);
  }
  if (fewest == 0) std::erase_if(candidates, [](const Candidate& candidate) { return candidate.contradictions > 0; });
}

// Without the other outputs, unless the verdict on this one may hang on them.
Answer with_only(Answer answer, std::string_view output, const Problem& problem) {
  const auto is_coded = [](const Stored& one) { return one.tensor->coding.has_value(); };
  if (problem.op().follows_answers || std::ranges::any_of(answer.tensors, is_coded)) return answer;
  std::erase_if(answer.tensors, [&](const Stored& one) { return one.tensor->is_output && one.name != output; });
  return answer;
}

void add_slack(PredictedRow& predicted, double slack) {
  for (double& error : predicted.error) error = error >= 0 ? 8 * error + slack : error;
}

}  // namespace

Probe::Probe(const Case& test_case, const KernelInfo& kernel, std::string_view output, const CallOptions& calling)
    : test_case(test_case), loaded_(test_case, calling) {
  const CallRecord& record = loaded_.run(kernel, 0);
  if (record.status != NC_OK) return;
  answer_ = loaded_.answer_of(record);
  output_ = find_named(answer_.tensors, output);
  if (output_ == nullptr) return;
  const Problem& problem = test_case.problem();
  const std::vector<Result> results = judge(problem, {with_only(answer_, output, problem)}).front();
  result_ = *std::ranges::find(results, output, &Result::output);
  failed = result_.verdict == Verdict::fail;
  window_ = window_around(result_, problem, *output_->tensor, 1 << 16);
}

const ErrorPattern& Probe::pattern() const {
  if (!pattern_) pattern_.emplace(test_case.problem(), answer_, result_);
  return *pattern_;
}

Verdict Probe::verdict_under(const Mutation& mutation) const {
  if (mutation.only_imitates)
    return !failed || pattern().likeness_to(mutation).unexplained() < 0.5 ? Verdict::pass : Verdict::fail;
  const Problem& own = test_case.problem();
  const auto differs = [&](const auto& setting) {
    return own.has(setting.first) && own.text(setting.first) != setting.second;
  };
  if (!mutation.applies(own, output_->name) ||
      (!mutation.options.empty() && std::ranges::none_of(mutation.options, differs)))
    return failed ? Verdict::fail : Verdict::pass;
  if (mutation.fit) return failed ? verdict_under(mutation.fit(pattern())) : Verdict::pass;
  Verdict best = Verdict::fail;
  try {
    const Problem problem = own.with(mutation.options);
    if (!mutation.options.empty() && !fits_memory(problem, answer_.tensors)) return Verdict::fail;
    for (const Contract& settled :
         settled_contracts(problem, Contract::parse(answer_.contract.text() + "," + mutation.contract))) {
      if (best == Verdict::pass || (failed && is_far_off(mutation, problem, settled))) continue;
      best = std::min(best, verdict_under(mutation, problem, settled, window_));
    }
  } catch (const InputError&) {
    return Verdict::fail;  // its options do not go with the case's
  }
  return best;
}

// Most mutations fail on the worst row already. The screen tells that of one which leaves a good part of the error.
bool Probe::is_far_off(const Mutation& mutation, const Problem& problem, const Contract& settled) const {
  const bool is_shared = tensor().extent == Tensor::Extent::shared;
  const std::pair rows = is_shared ? window_ : std::pair(result_.worst.row, result_.worst.row + 1);
  const double error = std::abs(result_.worst.got - result_.worst.exact);
  if (error < kInfinity && mutation.contract.empty() && !mutation.may_leave_no_bound)
    return verdict_under(mutation, problem, settled, rows, error / 4) == Verdict::fail;
  return !is_shared && verdict_under(mutation, problem, settled, rows) == Verdict::fail;
}

Verdict Probe::verdict_under(const Mutation& mutation, const Problem& problem, const Contract& settled,
                             std::pair<int64_t, int64_t> rows, std::optional<double> slack) const {
  const Recoded memory(answer_.tensors, problem);
  Tensor tensor = *find_named(memory.tensors, output_->name)->tensor;
  if (tensor.coding) tensor.coding->saturates = tensor.coding->saturates && mutation.saturates;
  Stored output = *output_;
  output.tensor = &tensor;
  OutputJudge judge(output, memory.tensors);
  const CallTensors call{test_case.problem(), memory.tensors, output};
  AlteredInputs inputs(mutation, call);
  const bool is_shared = tensor.extent == Tensor::Extent::shared;
  const bool is_large =
      slack || is_too_large_to_simulate(problem, is_shared ? problem.rows() : rows.second - rows.first);
  // A kernel that passes may be anywhere within the full bound, which is a few times the screen's.
  const double margin = failed && mutation.contract.empty() ? result_.worst.margin : 8;
  int64_t row = rows.first;
  bool was_predicted = rows.first == rows.second;  // other options may leave no such output
  const Sink sink = [&](std::string_view name, const Expected& expected) {
    if (name != output.name || expected.value.size() % tensor.width() != 0) return;
    was_predicted = true;
    PredictedRow predicted = predicted_by(mutation, row, expected, is_large ? margin : std::optional<double>());
    if (mutation.output) mutation.output(call, predicted);
    if (slack) add_slack(predicted, *slack);
    const std::vector<double> reached = reached_in(predicted, expected, mutation);
    const BoundStatus status = joint(expected.status, BoundStatus::tainted);
    add_expected(judge, row,
                 {predicted.value,
                  predicted.error,
                  predicted.allowance,
                  status,
                  {},
                  std::span(reached).first(status == BoundStatus::tainted ? reached.size() : 0)},
                 problem, settled);
  };
  const std::unique_ptr<Reference> reference =
      reference_for(problem, settled, inputs, {.mutation = mutation.lines ? &*mutation.lines : nullptr});
  reference->focus(is_large ? Focus{{std::string(output.name)}, false, rows} : Focus{{std::string(output.name)}});
  for (; row < rows.second && judge.verdict() != Verdict::fail; ++row) reference->row(row, sink);
  row = 0;
  if (is_shared) reference->finish(sink);
  return was_predicted ? judge.verdict() : Verdict::fail;
}

Explained fitting_causes(std::span<const Case> cases, std::span<const Case> controls, const KernelInfo& kernel,
                         std::string_view output, const CallOptions& calling) {
  const auto add_one_of = [&](std::span<const Case>& left, std::deque<Probe>& probes) {
    while (!left.empty()) {
      if (probes.emplace_back(std::exchange(left, left.subspan(1)).front(), kernel, output, calling).has_output())
        return true;
      probes.pop_back();
    }
    return false;
  };
  std::deque<Probe> probes;
  const auto add_probe = [&] { return add_one_of(cases, probes); };
  if (!add_probe()) return {};
  std::deque<Probe> passing;
  const auto all_controls = [&]() -> const std::deque<Probe>& {
    while (!controls.empty()) add_one_of(controls, passing);
    return passing;
  };
  std::vector<Candidate> candidates = candidates_for(kernel, probes, add_probe, all_controls);
  Explained explained;
  for (const Candidate& candidate : candidates) {
    explained.fitting.emplace_back(candidate.cause->name);
    if (!is_borne_out(candidate, probes)) explained.unproven.emplace_back(candidate.cause->name);
  }
  if (candidates.size() > 1) weed_out(candidates, all_controls(), is_thin(probes));

  for (const Candidate& candidate : candidates) explained.favoured.emplace_back(candidate.cause->name);
  return explained;
}

std::vector<uint8_t> cases_covered(const std::string& cause, std::span<const Case> cases, const KernelInfo& kernel,
                                   std::string_view output, const CallOptions& calling) {
  const Mutations& mutations = cause_named(find_operator(kernel.op), cause).mutations;
  std::vector<std::vector<uint8_t>> covered(mutations.size());
  std::vector<int64_t> counts(mutations.size());
  for (const Case& test_case : cases) {
    // The small cases come first, and choose the mutations that the others are spent on.
    constexpr int64_t kSmall = 1 << 12;  // elements
    const int64_t lead = test_case.elements() > kSmall ? std::ranges::max(counts) : 0;
    const Probe probe(test_case, kernel, output, calling);
    for (size_t i = 0; i < mutations.size(); ++i) {
      const bool is_tried = probe.has_output() && counts[i] >= lead;
      counts[i] += covered[i].emplace_back(is_tried && probe.verdict_under(mutations[i]) != Verdict::fail ? 1 : 0);
    }
  }
  return covered[std::ranges::max_element(counts) - counts.begin()];
}

}  // namespace normcheck
