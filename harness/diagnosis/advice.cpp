#include "harness/diagnosis/advice.h"

#include <deque>
#include <list>
#include <set>

#include "harness/diagnosis/causes/likeness.h"
#include "harness/judge/element.h"
#include "reference/operators/codes/scale_rule.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

struct Trial {
  const Problem& problem;
  Answer answer;
  bool failed = false;
};

bool has_same_tensors(const Problem& a, const Problem& b) {
  const Tensors ours = a.op().tensors(a);
  const Tensors theirs = b.op().tensors(b);
  return std::equal(ours.begin(), ours.end(), theirs.begin(), theirs.end(), [](const Tensor& one, const Tensor& other) {
    return std::tie(one.name, one.format, one.extent, one.rows, one.cols, one.is_output) ==
           std::tie(other.name, other.format, other.extent, other.rows, other.cols, other.is_output);
  });
}

// The worst verdict on the same outputs, as the answer to the problem that the advice makes of the case.
Verdict verdict_with(const Declaration& advice, const Trial& sample) {
  Answer answer = sample.answer;
  if (advice.contract != Contract()) answer.contract = advice.contract;
  try {
    const Problem problem = sample.problem.with(advice.built_in);
    if (!has_same_tensors(problem, sample.problem)) return Verdict::fail;
    const Recoded memory(answer.tensors, problem);
    answer.tensors = memory.tensors;
    const std::vector<Result> results = judge(problem, {answer}).front();
    Verdict worst = Verdict::pass;
    for (const Result& result : results) worst = std::max(worst, result.verdict);
    return worst;
  } catch (const InputError&) {
    return Verdict::fail;
  }
}

bool accounts_for(const Declaration& advice, const std::vector<Trial>& samples) {
  bool mends_any = std::none_of(samples.begin(), samples.end(), std::mem_fn(&Trial::failed));
  for (const Trial& one : samples) {
    const Verdict verdict = verdict_with(advice, one);
    if (is_failure(verdict)) return false;
    mends_any = mends_any || (one.failed && verdict == Verdict::pass);
  }
  return mends_any;
}

// The contract that admits what the mutation imitates; or empty.
std::string_view habit_in(const Cause& cause, const Mutation& mutation) {
  if (!mutation.is_habit()) return {};
  return mutation.contract.empty() ? cause.remedy.contract : mutation.contract;
}

// A contract that is offered, with the mutations that show it.
struct Habit {
  std::string contract;
  std::vector<const Mutation*> mutations;
  bool has_a_count = false;  // and so is one of many
};

// In the order of the causes; but any imitation comes before what is only noise of the right size.
std::vector<Habit> habits_of(const KernelInfo& kernel, const Format& dtype) {
  std::vector<Habit> habits(1);
  for (const Cause& cause : causes_for(find_operator(kernel.op))) {
    const Remedy& remedy = cause.remedy;
    if (!suits(cause, kernel.may_be_on_gpu) || (!remedy.dtype.empty() && remedy.dtype != dtype.name)) continue;
    for (const Mutation& mutation : cause.mutations) {
      const std::string contract(habit_in(cause, mutation));
      if (contract.empty()) continue;
      const auto known = mutation.noise ? habits.end() : std::ranges::find(habits, contract, &Habit::contract);
      (known != habits.end() ? *known : habits.emplace_back(Habit{contract, {}, cause.has_a_count()}))
          .mutations.push_back(&mutation);
    }
  }
  std::ranges::stable_partition(habits,
                                [](const Habit& one) { return one.mutations.empty() || !one.mutations[0]->noise; });
  return habits;
}

// The errors of the outputs that some options alone leave wrong.
class LeftErrors {
 public:
  LeftErrors(const Settings& options, const std::vector<Trial>& samples) {
    for (const Trial& sample : samples) {
      if (!sample.failed) continue;
      const Problem& problem = problems_.emplace_back(sample.problem.with(options));
      const std::vector<Result> results = judge(problem, {sample.answer}).front();
      for (const Result& result : results) {
        if (result.verdict == Verdict::fail) patterns_.emplace_back(problem, sample.answer, result);
      }
    }
  }

  // Whether one of its mutations has them all.
  [[nodiscard]] bool show(const Habit& habit) const {
    return std::ranges::any_of(habit.mutations, [&](const Mutation* mutation) {
      Likeness likeness;
      for (auto next = patterns_.begin(); next != patterns_.end() && !likeness.is_hopeless(); ++next)
        likeness += next->likeness_to(*mutation);
      return likeness.reproduces();
    });
  }

 private:
  std::deque<Problem> problems_;
  std::deque<ErrorPattern> patterns_;
};

// The one number that advice guesses at. Other options are choices, which make another operator.
constexpr std::string_view kGuessed = "eps";

// Each list starts with nothing declared, and goes from the common to the rare.
std::vector<std::string> eps_to_try(const Operator& op) {
  std::vector<std::string> settings = {""};
  if (find_named(op.options, kGuessed) == nullptr) return settings;
  for (const std::string& value : split("1e-5 1e-6 1e-8 1e-12 1e-3 " + to_text(0x1p-23), ' '))
    settings.push_back(fmt::format("{}={}", kGuessed, value));
  return settings;
}

std::vector<std::string> choices_to_try(const Operator& op) {
  std::vector<std::string> settings = {""};
  for (const Option& option : op.options) {
    if (!option.told_to_kernels || option.kind == Option::Kind::type) continue;
    for (const std::string& value : option.values()) settings.push_back(option.name + "=" + value);
  }
  return settings;
}

// Each preset, and floors of the kernel's own, with what is commonly declared beside them.
std::vector<std::string> scale_rules_to_try(const std::vector<Trial>& samples) {
  const auto fails_in_codes = [](const Trial& one) {
    return one.failed && one.problem.has("scale_rule") && has_scaled_output(one.problem);
  };
  if (std::ranges::none_of(samples, fails_in_codes)) return {};
  std::vector<std::string> bases = {""};
  for (const ScalePreset& preset : scale_presets()) bases.push_back(fmt::format("scale_rule={}", preset.name));
  for (const std::string& floor : split("1e-4 1e-5 1e-6 1e-8 1e-10 1e-12", ' '))
    bases.insert(bases.end(), {"amax_floor=" + floor, "scale_floor=" + floor});
  std::vector<std::string> rules;
  for (const std::string& base : bases) {
    for (const Settings& variation : scale_rule_variations()) {
      std::string& rule = rules.emplace_back(base);
      for (const auto& [name, value] : variation) rule += fmt::format("{}{}={}", rule.empty() ? "" : ",", name, value);
    }
  }
  return rules;
}

// By the number of their fields. The first habit is none.
std::multimap<int, std::pair<DeclarationText, const Habit*>> declarations_to_try(const std::vector<Trial>& samples,
                                                                                 const KernelInfo& kernel,
                                                                                 const std::vector<Habit>& habits) {
  const Operator& op = samples.front().problem.op();
  const std::string& own = kernel.declared.text.contract;
  std::multimap<int, std::pair<DeclarationText, const Habit*>> candidates;
  for (const Habit& habit : habits) {
    const std::string contract =
        own == "default" || habit.contract.empty() ? habit.contract : own + "," + habit.contract;
    for (const std::string& choice : choices_to_try(op)) {
      for (const std::string& eps : eps_to_try(op)) {
        const int count =
            static_cast<int>(!contract.empty()) + static_cast<int>(!choice.empty()) + static_cast<int>(!eps.empty());
        if (habit.has_a_count && count > 1) continue;
        candidates.emplace(
            count, std::pair(DeclarationText{.contract = contract, .options = eps}.with({.options = choice}), &habit));
      }
    }
  }
  for (const std::string& rule : scale_rules_to_try(samples))
    candidates.emplace(split(rule, ',').size(), std::pair(DeclarationText{.options = rule}, habits.data()));
  return candidates;
}

// The shortest declaration under which all the samples pass.
std::optional<DeclarationText> reinterpret(const std::vector<Trial>& samples, const KernelInfo& kernel) {
  const Operator& op = samples.front().problem.op();
  const std::vector<Habit> habits = habits_of(kernel, samples.front().problem.dtype());
  std::optional<LeftErrors> as_given;
  int64_t budget = 20'000'000;  // in elements
  for (const auto& [count, candidate] : declarations_to_try(samples, kernel, habits)) {
    const auto& [text, habit] = candidate;
    const Declaration advice = Declaration::parse(text, op);
    if (habit->has_a_count && !(as_given ? *as_given : as_given.emplace(Settings(), samples)).show(*habit)) continue;
    if (accounts_for(advice, samples) &&
        (habit->contract.empty() || habit->has_a_count || LeftErrors(advice.built_in, samples).show(*habit)))
      return text;
    budget -= samples.front().problem.rows() * samples.front().problem.cols();
    if (budget < 0) break;
  }
  return std::nullopt;
}

// Adding to the NaN that an output starts with leaves a NaN.
std::set<std::string> outputs_left_nan(const Problem& problem, const Answer& answer) {
  std::set<std::string> names;
  const std::vector<Result> results = judge(problem, {answer}).front();
  for (const Result& result : results) {
    const bool holds_floats = find_named(answer.tensors, result.output)->tensor->format->bytes > 1;
    if (holds_floats && (result.cause == cause::kUnwritten || result.cause == cause::kNotFinite))
      names.insert(result.output);
  }
  return names;
}

std::string list_of(const std::set<std::string>& names) { return join({names.begin(), names.end()}, ","); }

}  // namespace

bool would_hide(const DeclarationText& advice, const Cause& cause) {
  const std::vector<std::string> options = split(advice.options, ',');
  const auto is_guess = [](const std::string& option) { return split(option, '=').front() == kGuessed; };
  // Under a choice, the kernel has met that other operator's own bound.
  if (!std::ranges::all_of(options, is_guess) || (options.empty() && advice.contract.empty())) return false;
  const bool is_habit =
      std::ranges::any_of(cause.mutations, [&](const Mutation& one) { return !habit_in(cause, one).empty(); });
  return !(is_habit && !advice.contract.empty()) && (options.empty() || cause.remedy.option != kGuessed);
}

Advice find_advice(std::span<const Case> cases, std::span<const Case> further, const KernelInfo& kernel,
                   const std::vector<std::string>& unjudged, const CallOptions& calling) {
  const auto answer_of = [&](const LoadedCase& loaded, const CallRecord& record) {
    Answer answer = loaded.answer_of(record);
    std::erase_if(answer.tensors, [&](const Stored& stored) { return contains(unjudged, stored.name); });
    return answer;
  };
  std::list<LoadedCase> loaded_cases;
  std::set<std::string> overwritten;
  std::set<std::string> accumulated;
  for (const Case& test_case : cases) {
    LoadedCase& loaded = loaded_cases.emplace_back(test_case, calling);
    const CallRecord& record = loaded.run(kernel, 0);
    if (record.status != NC_OK) return {};
    overwritten.insert(record.modified.begin(), record.modified.end());
    accumulated.merge(outputs_left_nan(test_case.problem(), answer_of(loaded, record)));
  }

  const DeclarationText in_memory{.overwrites = list_of(overwritten), .accumulates = list_of(accumulated)};
  KernelInfo declared = kernel;
  declared.declare(in_memory);
  const auto trial_of = [&](LoadedCase& loaded) -> std::optional<Trial> {
    const CallRecord& record = loaded.run(declared, 0);
    if (record.status != NC_OK) return std::nullopt;
    return Trial{loaded.test_case.problem(), answer_of(loaded, record)};
  };
  std::vector<Trial> samples;
  const auto add_sample = [&](LoadedCase& loaded) {
    const std::optional<Trial> trial = trial_of(loaded);
    if (trial) samples.push_back(changed(*trial, &Trial::failed, is_failure(verdict_with({}, *trial))));
    return trial.has_value();
  };
  if (!std::ranges::all_of(loaded_cases, add_sample)) return {};

  // A case that the declaration does not clear joins the samples, and the next one must clear that too.
  Advice advice{.guess = {.overwrites = in_memory.overwrites}};
  for (int round = 0; round < 3; ++round) {
    const std::optional<DeclarationText> in_values = reinterpret(samples, kernel);
    if (!in_values) break;
    advice.guess = in_memory.with(*in_values);
    if (advice.guess == DeclarationText()) break;
    const Declaration settled = Declaration::parse(*in_values, find_operator(kernel.op));
    const auto left = std::ranges::find_if(further, [&](const Case& test_case) {
      LoadedCase loaded(test_case, calling);
      const std::optional<Trial> trial = trial_of(loaded);
      return !trial || is_failure(verdict_with(settled, *trial));
    });
    if (left == further.end()) return {advice.guess, advice.guess};
    if (!add_sample(loaded_cases.emplace_back(*left, calling))) break;
  }
  return advice;
}

}  // namespace normcheck
