#include "harness/diagnosis/habits.h"

#include <list>
#include <set>

#include "harness/judge/element.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

struct Evidence {
  const Problem& problem;
  Answer answer;
  bool failed = false;
};

bool has_same_tensors(const Problem& a, const Problem& b) {
  const Tensors ours = a.op().tensors(a);
  const Tensors theirs = b.op().tensors(b);
  return std::equal(ours.begin(), ours.end(), theirs.begin(), theirs.end(), [](const Tensor& one, const Tensor& other) {
    return std::tie(one.name, one.format, one.rows, one.cols, one.is_output) ==
           std::tie(other.name, other.format, other.rows, other.cols, other.is_output);
  });
}

// The worst verdict on the same outputs, as the answer to the problem that the habit makes of the case.
Verdict verdict_with(const Declaration& habit, const Evidence& evidence) {
  const Operator& op = evidence.problem.op();
  Settings settings = habit.built_in(op);
  settings.insert(evidence.problem.settings().begin(), evidence.problem.settings().end());
  Answer answer = evidence.answer;
  if (!habit.contract.empty()) answer.contract = Contract::parse(habit.contract);
  try {
    const Problem problem(op, evidence.problem.dtype().name, evidence.problem.shape(), settings);
    if (!has_same_tensors(problem, evidence.problem)) return Verdict::fail;
    const std::vector<Result> results = judge(problem, {answer}).front();
    Verdict worst = Verdict::pass;
    for (const Result& result : results) worst = std::max(worst, result.verdict);
    return worst;
  } catch (const InputError&) {
    return Verdict::fail;
  }
}

bool accounts_for(const Declaration& habit, const std::vector<Evidence>& evidence) {
  bool mends_any = std::none_of(evidence.begin(), evidence.end(), std::mem_fn(&Evidence::failed));
  for (const Evidence& one : evidence) {
    const Verdict verdict = verdict_with(habit, one);
    if (is_failure(verdict)) return false;
    mends_any = mends_any || (one.failed && verdict == Verdict::pass);
  }
  return mends_any;
}

// Each list starts with no habit at all, and goes from the common to the rare.
std::vector<std::string> contracts_to_try(const std::string& own) {
  std::vector<std::string> contracts = {""};
  for (const char* more : {"xhat_rounded=true", "logp_rounded=true", "llama", "xhat_rounded=true,product_rounded=true",
                           "gradient_rounded=true"}) {
    contracts.push_back((own == "default" ? "" : own + ",") + more);
  }
  return contracts;
}

std::vector<std::string> eps_to_try(const Operator& op) {
  if (find_named(op.options, "eps") == nullptr) return {""};
  return {"", "eps=1e-5", "eps=1e-6", "eps=1e-8", "eps=1e-12", "eps=1e-3", "eps=" + spell(0x1p-23)};
}

std::vector<std::string> choices_to_try(const Operator& op) {
  std::vector<std::string> settings = {""};
  for (const Option& option : op.options) {
    if (!option.told_to_kernels || option.kind == Option::Kind::type) continue;
    for (const std::string& value : option.values()) settings.push_back(option.name + "=" + value);
  }
  return settings;
}

// The fewest habits that account for all of the evidence.
std::optional<Declaration> reinterpret(const std::vector<Evidence>& evidence, const std::string& own_contract) {
  const Operator& op = evidence.front().problem.op();
  std::multimap<int, Declaration> habits;
  for (const std::string& contract : contracts_to_try(own_contract)) {
    for (const std::string& choice : choices_to_try(op)) {
      for (const std::string& eps : eps_to_try(op)) {
        const int count =
            static_cast<int>(!contract.empty()) + static_cast<int>(!choice.empty()) + static_cast<int>(!eps.empty());
        habits.emplace(count, Declaration{.contract = contract, .options = eps}.with({.options = choice}));
      }
    }
  }
  int64_t budget = 20'000'000;  // in elements
  for (const auto& [count, habit] : habits) {
    if (accounts_for(habit, evidence)) return habit;
    budget -= evidence.front().problem.rows() * evidence.front().problem.cols();
    if (budget < 0) break;
  }
  return std::nullopt;
}

// Adding to the NaN that an output starts with leaves a NaN.
std::set<std::string> outputs_left_nan(const Problem& problem, const Answer& answer) {
  std::set<std::string> names;
  const std::vector<Result> results = judge(problem, {answer}).front();
  for (const Result& result : results) {
    if (result.cause == cause::kUnwritten || result.cause == cause::kNotFinite) names.insert(result.output);
  }
  return names;
}

std::string list_of(const std::set<std::string>& names) { return join({names.begin(), names.end()}, ","); }

}  // namespace

Declaration find_habits(const std::vector<Case>& cases, const KernelInfo& kernel,
                        const std::vector<std::string>& unjudged, const Rig& rig) {
  const auto answer_of = [&](const Trial& trial, const Attempt& attempt) {
    Answer answer = trial.answer_of(attempt);
    std::erase_if(answer.tensors, [&](const Stored& stored) { return contains(unjudged, stored.name); });
    return answer;
  };
  std::list<Trial> trials;
  std::set<std::string> overwritten;
  std::set<std::string> accumulated;
  for (const Case& subject : cases) {
    Trial& trial = trials.emplace_back(subject, rig);
    const Attempt& attempt = trial.run(kernel, 0);
    if (attempt.status != NC_OK) return {};
    overwritten.insert(attempt.modified.begin(), attempt.modified.end());
    accumulated.merge(outputs_left_nan(subject.problem(), answer_of(trial, attempt)));
  }

  const Declaration in_memory{.overwrites = list_of(overwritten), .accumulates = list_of(accumulated)};
  KernelInfo declared = kernel;
  declared.declared = kernel.declared.with(in_memory);
  std::vector<Evidence> evidence;
  for (Trial& trial : trials) {
    const Attempt& attempt = trial.run(declared, 0);
    if (attempt.status != NC_OK) return {};
    Evidence& added = evidence.emplace_back(Evidence{trial.subject.problem(), answer_of(trial, attempt)});
    added.failed = is_failure(verdict_with({}, added));
  }
  const std::optional<Declaration> in_values = reinterpret(evidence, kernel.declared.contract);
  return in_values ? in_memory.with(*in_values) : Declaration{.overwrites = in_memory.overwrites};
}

}  // namespace normcheck
