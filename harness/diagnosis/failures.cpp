#include "harness/diagnosis/failures.h"

#include <set>
#include <utility>

#include "harness/diagnosis/advice.h"
#include "harness/diagnosis/causes/table.h"
#include "harness/diagnosis/domain.h"
#include "harness/diagnosis/probes.h"
#include "harness/diagnosis/shrink.h"
#include "harness/judge/element.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace normcheck {
namespace {

// The results of one kernel, operator, dtype and output that fail in one way.
struct Group {
  const KernelInfo* kernel;
  const Format* dtype;
  std::string_view output;  // empty for a crash, which takes all with it
  std::string symptom;
  Results results;  // the smallest first
  bool was_examined = false;
  Explained explained;
  Advice advice;
  size_t part = 0;  // where they were found to be several faults
  std::string likely_cause;
};

using Verdicts = std::map<const Case*, Verdict>;

// All that is known of one kernel in one dtype.
struct DtypeResults {
  Verdicts worst;
  std::map<std::string_view, Verdicts> by_output;
  std::set<std::string> unjudged;    // outputs
  std::set<const Case*> not_finite;  // in any output
  std::optional<Advice> advice;
};

Cases with_verdict(const Verdicts& verdicts, Verdict wanted) {
  Cases cases;
  for (const auto& [test_case, verdict] : verdicts) {
    if (verdict == wanted) cases.push_back(test_case);
  }
  return cases;
}

// Both have the same habits, and the first has no smaller count. A contract admits any smaller one.
bool covers(const Contract& wide, Contract narrow) {
  for (const auto count : {&Contract::split_k, &Contract::atomics, &Contract::tanh_ulps, &Contract::winograd}) {
    if (narrow.*count != Contract().*count) narrow.*count = std::max(narrow.*count, wide.*count);
  }
  return narrow == wide;
}

// A case of usual size needs this contract. A longer sum has more parts, but another habit leaves no advice.
void replace_contract(Advice& advice, const std::string& usual) {
  const bool has_more_parts = covers(Contract::parse(usual), Contract::parse(advice.guess.contract));
  for (DeclarationText* text : {&advice.sure, &advice.guess}) {
    if (!has_more_parts) {
      *text = {.overwrites = text->overwrites};
    } else if (!text->contract.empty()) {
      text->contract = usual;
    }
  }
}

size_t cases_in_common(const Group& a, const Group& b) {
  const Cases others = cases_of(b.results);
  const std::set<const Case*> theirs(others.begin(), others.end());
  return std::ranges::count_if(a.results, [&](const Result* one) { return theirs.contains(one->test_case); });
}

// Without a cause, two outputs have one fault only if they fail on much the same cases.
bool have_one_cause(const Group& a, const Group& b) {
  const auto key = [](const Group& one) {
    return std::tie(one.kernel, one.symptom, one.advice.sure, one.was_examined, one.likely_cause);
  };
  if (key(a) != key(b)) return false;
  if (!a.likely_cause.empty() || !a.was_examined || a.symptom != cause::kWrongValue) return true;
  if (a.dtype != b.dtype) return a.output == b.output && a.part == b.part;
  return 2 * cases_in_common(a, b) >= std::min(a.results.size(), b.results.size());
}

std::vector<std::vector<const Group*>> by_cause(const std::vector<Group>& groups) {
  std::vector<std::vector<const Group*>> causes;
  for (const Group& group : groups) {
    const auto is_linked = [&](const std::vector<const Group*>& alike) {
      return std::ranges::any_of(alike, [&](const Group* other) { return have_one_cause(group, *other); });
    };
    auto first = std::ranges::find_if(causes, is_linked);
    if (first == causes.end()) first = causes.emplace(first);
    for (auto other = first + 1; other != causes.end(); ++other) {
      if (is_linked(*other)) *first = *first + std::exchange(*other, {});
    }
    first->push_back(&group);
  }
  std::erase(causes, std::vector<const Group*>());
  return causes;
}

class Diagnosis {
 public:
  Diagnosis(const std::vector<Result>& results, const std::vector<Backend>& backends, Prober& prober)
      : prober_(prober) {
    std::set<std::string_view> failing;
    for (const Result& result : results) {
      if (is_failure(result.verdict)) failing.insert(result.impl);
    }
    for (const Result& result : results) {
      if (failing.contains(result.impl)) add(result, &kernel_of(result, backends));
    }
    for (Group& group : groups_) {
      std::sort(group.results.begin(), group.results.end(),
                [](const Result* a, const Result* b) { return is_smaller(a->test_case, b->test_case); });
    }
  }

  std::vector<Failure> failures(size_t most_examined, Findings findings) {
    for (size_t i = 0, end = std::min(groups_.size(), most_examined); i < end; ++i) {
      throw_if_interrupted();
      examine(i);
    }
    for (Group& group : groups_) group.likely_cause = chosen_for(group);
    for (Group& group : groups_) {
      if (has_a_better_cause(group)) group.likely_cause.clear();
    }
    for (const Group& group : groups_) withdraw_advice_that_hides(group);
    std::vector<Failure> all;
    for (const std::vector<const Group*>& groups : by_cause(groups_)) all.push_back(failure_of(groups, findings));
    return all;
  }

 private:
  void add(const Result& result, const KernelInfo* kernel) {
    const Format* dtype = &result.test_case->problem().dtype();
    DtypeResults& of_dtype = by_dtype_[{kernel, dtype}];
    if (result.absence == Absence::not_given && result.test_case->problem().rows() > 0)
      of_dtype.unjudged.insert(result.output);
    if (result.verdict == Verdict::unsupported) return;
    of_dtype.worst[result.test_case] = std::max(of_dtype.worst[result.test_case], result.verdict);
    of_dtype.by_output[result.output][result.test_case] = result.verdict;
    if (!is_failure(result.verdict)) return;
    if (result.cause == cause::kNotFinite) of_dtype.not_finite.insert(result.test_case);
    const std::string_view output = result.verdict == Verdict::fail ? result.output : std::string_view();
    const auto [place, is_new] = places_.try_emplace({kernel, dtype, output, symptom_of(result)}, groups_.size());
    if (is_new) groups_.push_back({kernel, dtype, output, symptom_of(result)});
    Results& results = groups_[place->second].results;
    if (results.empty() || results.back()->test_case != result.test_case) results.push_back(&result);
  }

  // The further faults that it turns out to hold become groups of their own.
  void examine(size_t index) {
    Group& group = groups_[index];
    group.was_examined = true;
    DtypeResults& of_dtype = by_dtype_[{group.kernel, group.dtype}];
    const Result& smallest = *group.results.front();
    if (smallest.verdict == Verdict::crash)
      group.advice.sure.where = group.advice.guess.where =
          domain_without_crashes(group.results, of_dtype.worst, *group.kernel, prober_);
    if (smallest.digest.empty()) return;
    group.advice = advice_for(group, of_dtype);
    if (group.symptom != cause::kWrongValue) return;

    Examiner examiner(*group.kernel, group.output, with_verdict(of_dtype.by_output[group.output], Verdict::pass),
                      prober_, regions_);
    const Fault whole = examiner.examine(group.results);
    const bool may_be_several = whole.explained.fitting.empty() && group.advice.sure == DeclarationText();
    const std::vector<Fault> faults = may_be_several ? examiner.split(whole) : std::vector{whole};
    for (size_t i = 0; i < faults.size(); ++i) {
      Group& part = i == 0 ? groups_[index] : groups_.emplace_back(groups_[index]);
      std::tie(part.results, part.explained, part.part) = std::tie(faults[i].results, faults[i].explained, i);
    }
  }

  Advice advice_for(const Group& group, DtypeResults& of_dtype) {
    if (!contains(std::array{cause::kWrongValue, cause::kUnwritten, cause::kInputModified}, group.symptom)) return {};
    if (!of_dtype.advice) {
      Cases failed = with_verdict(of_dtype.worst, Verdict::fail);
      const Cases probes = probes_among(failed, 5) + probes_among(with_verdict(of_dtype.worst, Verdict::pass), 4);
      std::erase_if(failed, [&](const Case* one) { return contains(probes, one); });
      std::ranges::sort(failed, is_smaller);
      const std::vector<std::string> unjudged(of_dtype.unjudged.begin(), of_dtype.unjudged.end());
      Advice& found = of_dtype.advice.emplace(prober_.advise(*group.kernel, probes, failed, unjudged));
      const std::string contract = found.guess.contract;
      const std::string usual =
          contract.empty() ? "" : at_usual_size(contract, *probes.front(), *group.kernel, unjudged);
      if (!covers(Contract::parse(contract), Contract::parse(usual))) replace_contract(found, usual);
    }
    Advice advice = *of_dtype.advice;
    // That an input may be overwritten clears this failure, whatever else is wrong.
    if (group.symptom == cause::kInputModified) advice.sure.overwrites = advice.guess.overwrites;
    return advice;
  }

  // Small cases may not tell a habit from a fault: on a short sum, an accumulator in bf16 only rounds the result.
  std::string at_usual_size(const std::string& contract, const Case& smallest, const KernelInfo& kernel,
                            const std::vector<std::string>& unjudged) {
    if (kernel.runs_once) return contract;
    const std::optional<Case> usual = usual_case(smallest, kernel);
    const auto is_wrong = [](const Result& one) {
      return one.verdict == Verdict::fail && one.cause == cause::kWrongValue;
    };
    if (!usual || std::ranges::none_of(prober_.judge(kernel, *usual), is_wrong)) return contract;
    return prober_.advise(kernel, {&smallest, &*usual}, {}, unjudged).sure.contract;
  }

  // Advice is for all the failures of a kernel in a dtype, so following it would clear this one too.
  void withdraw_advice_that_hides(const Group& group) {
    const Cause* cause = find_named(causes_for(find_operator(group.kernel->op)), group.likely_cause);
    if (cause == nullptr || !would_hide(group.advice.sure, *cause)) return;
    for (Group& other : groups_) {
      if (other.kernel == group.kernel && other.dtype == group.dtype)
        other.advice.sure = {.where = other.advice.sure.where, .overwrites = other.advice.sure.overwrites};
    }
  }

  // What is made from another output's NaN, such as the next scale, can look like any fault. So the cause must
  // be that of the NaN too.
  [[nodiscard]] bool is_only_a_sequel(const Group& group, const std::string& cause) const {
    const auto is_nan = [](const Result* one) { return one->cause == cause::kNotFinite; };
    const std::set<const Case*>& with_nan = by_dtype_.at({group.kernel, group.dtype}).not_finite;
    const auto follows_nan = [&](const Result* one) { return !is_nan(one) && with_nan.contains(one->test_case); };
    return 2 * std::ranges::count_if(group.results, follows_nan) > std::ssize(group.results) &&
           std::ranges::none_of(groups_, [&](const Group& other) {
             return other.kernel == group.kernel && contains(other.explained.favoured, cause) &&
                    std::ranges::any_of(other.results, is_nan);
           });
  }

  // Codes cannot be imitated and a scalar shows no pattern, so other outputs may bear a cause out for them.
  [[nodiscard]] bool is_proven(const KernelInfo& kernel, const std::string& cause) const {
    return std::ranges::any_of(groups_, [&](const Group& one) {
      return is_variant(kernel.name, one.kernel->name) && contains(one.explained.fitting, cause) &&
             !contains(one.explained.unproven, cause);
    });
  }

  // f32 shows most. A cause that does not fit the same failure there may fit in 16 bits by chance, unless it is exact
  // and that failure has been told apart from others.
  [[nodiscard]] bool is_belied_by_f32(const Group& group, const Cause& cause) const {
    bool fails = false;
    for (const Group& other : groups_) {
      if (std::tie(other.kernel, other.output, other.symptom) != std::tie(group.kernel, group.output, group.symptom))
        continue;
      if (other.dtype == group.dtype && other.part > 0 && !cause.loose) return false;
      if (other.dtype->bytes != 4 || !other.was_examined) continue;
      if (contains(other.explained.fitting, cause.name)) return false;
      fails = true;
    }
    return fails;
  }

  // Of those that fit, the one that accounts for most of all the kernel's failures. An exact one counts for more.
  [[nodiscard]] std::string chosen_for(const Group& group) const {
    constexpr double kLooseWeight = 0.5;
    const Operator& op = find_operator(group.kernel->op);
    std::string best;
    double most = 0;
    for (const std::string& name : group.explained.fitting) {
      const Cause& cause = *find_named(causes_for(op), name);
      if (is_only_a_sequel(group, name) || is_belied_by_f32(group, cause)) continue;
      double support = 0;
      for (const Group& other : groups_) {
        // A variant is likely to have the faults of its kernel.
        if (!is_variant(group.kernel->name, other.kernel->name) || !other.was_examined) continue;
        if (contains(other.explained.favoured, name))
          support += (cause.loose ? kLooseWeight : 1) * static_cast<double>(other.results.size());
      }
      if (support > most) std::tie(best, most) = std::pair(name, support);
    }
    return is_proven(*group.kernel, best) ? best : "";
  }

  // Its cause only gives the size of the errors, where an exact one accounts for another output of the same calls.
  [[nodiscard]] bool has_a_better_cause(const Group& group) const {
    const Causes& table = causes_for(find_operator(group.kernel->op));
    const auto is_loose = [&](const Group& one) {
      const Cause& cause = *find_named(table, one.likely_cause);
      return cause.loose && std::ranges::none_of(cause.mutations, &Mutation::is_habit);
    };
    return !group.likely_cause.empty() && is_loose(group) && std::ranges::any_of(groups_, [&](const Group& other) {
      return other.kernel == group.kernel && other.output != group.output && !other.likely_cause.empty() &&
             !is_loose(other) && 2 * cases_in_common(group, other) > group.results.size();
    });
  }

  Failure failure_of(const std::vector<const Group*>& groups, Findings findings) {
    const Group* lead = groups.front();
    Failure failure{.was_examined = lead->was_examined && lead->symptom == cause::kWrongValue,
                    .likely_cause = lead->likely_cause,
                    .advice = lead->advice};
    std::set<const Case*> failed;
    std::set<const Case*> tried;
    Results results;
    for (const Group* group : groups) {
      if (is_smaller(group->results.front()->test_case, lead->results.front()->test_case)) lead = group;
      add_once(failure.dtypes, group->dtype->name);
      add_once(failure.outputs, group->output);
      for (const Result* result : group->results) failed.insert(results.emplace_back(result)->test_case);
      for (const auto& entry : by_dtype_[{group->kernel, group->dtype}].worst) tried.insert(entry.first);
    }
    failure.count = std::ssize(failed);
    failure.smallest = *lead->results.front();
    if (findings == Findings::causes || (!lead->was_examined && was_interrupted())) return failure;
    if (lead->was_examined) shrink_within(failure, *lead);
    if (failure.was_examined) failure.severity = severity_of(results, *lead->kernel, prober_);
    Cases passed;
    for (const Case* test_case : tried) {
      if (by_dtype_[{lead->kernel, &test_case->problem().dtype()}].worst[test_case] == Verdict::pass)
        passed.push_back(test_case);
    }
    failed.insert(failure.smallest.test_case);
    failure.region = regions_.find({failed.begin(), failed.end()}, passed).text;
    return failure;
  }

  // Unless the smaller case fails for another reason.
  void shrink_within(Failure& failure, const Group& lead) {
    if (lead.kernel->runs_once || by_dtype_[{lead.kernel, lead.dtype}].worst.size() == 1) return;
    auto [test_case, result] = shrink(failure.smallest, *lead.kernel, prober_);
    if (!test_case) return;
    const Cases both = probes_among(cases_of(lead.results), 3) + Cases{test_case.get()};
    if (!failure.likely_cause.empty() &&
        !contains(prober_.explain(*lead.kernel, lead.output, both).fitting, failure.likely_cause))
      return;
    failure.shrunk = std::move(test_case);
    failure.smallest = std::move(result);
  }

  Prober& prober_;
  RegionFinder regions_;
  std::map<std::pair<const KernelInfo*, const Format*>, DtypeResults> by_dtype_;
  std::map<std::tuple<const KernelInfo*, const Format*, std::string_view, std::string>, size_t> places_;
  std::vector<Group> groups_;
};

}  // namespace

std::vector<Failure> distinct_failures(const std::vector<Result>& results, const std::vector<Backend>& backends,
                                       Prober& prober, size_t most_examined, Findings findings) {
  try {
    std::vector<Failure> failures = Diagnosis(results, backends, prober).failures(most_examined, findings);
    throw_if_interrupted();
    return failures;
  } catch (const Interrupted&) {
    return Diagnosis(results, backends, prober).failures(0, findings);  // a cause that was half tested may be wrong
  }
}

}  // namespace normcheck
