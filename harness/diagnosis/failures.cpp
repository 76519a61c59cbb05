#include "harness/diagnosis/failures.h"

#include <set>

#include "harness/diagnosis/domain.h"
#include "harness/diagnosis/explanations/hypothesis.h"
#include "harness/diagnosis/failing_region.h"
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
  std::vector<const Result*> results;  // the smallest first
  bool was_examined = false;
  Explained explained;
  DeclarationText advice;
};

using Verdicts = std::map<const Case*, Verdict>;

// All that is known of one kernel in one dtype.
struct DtypeResults {
  Verdicts worst;
  std::map<std::string_view, Verdicts> by_output;
  std::set<std::string> unjudged;  // outputs
  std::optional<DeclarationText> advice;
};

Cases with_verdict(const Verdicts& verdicts, Verdict wanted) {
  Cases cases;
  for (const auto& [subject, verdict] : verdicts) {
    if (verdict == wanted) cases.push_back(subject);
  }
  return cases;
}

Cases subjects_of(const std::vector<const Result*>& results) {
  Cases cases(results.size());
  std::transform(results.begin(), results.end(), cases.begin(), std::mem_fn(&Result::subject));
  return cases;
}

class Diagnosis {
 public:
  Diagnosis(const std::vector<Result>& results, const std::vector<Backend>& backends, const Limits& limits)
      : prober_(limits) {
    std::map<std::pair<std::string_view, std::string_view>, const KernelInfo*> kernels;
    for (const Backend& backend : backends) {
      for (const KernelInfo& kernel : backend.kernels) kernels[{kernel.name, kernel.op}] = &kernel;
    }
    std::set<std::string_view> failing;
    for (const Result& result : results) {
      if (is_failure(result.verdict)) failing.insert(result.impl);
    }
    for (const Result& result : results) {
      if (failing.contains(result.impl)) add(result, kernels.at({result.impl, result.subject->problem().op().name}));
    }
    for (Group& group : groups_) {
      std::sort(group.results.begin(), group.results.end(),
                [](const Result* a, const Result* b) { return is_smaller(a->subject, b->subject); });
    }
  }

  std::vector<Failure> failures(size_t most_examined) {
    for (size_t i = 0; i < std::min(groups_.size(), most_examined) && !was_interrupted(); ++i) examine(groups_[i]);
    std::vector<std::pair<std::string, std::vector<const Group*>>> merged;
    for (const Group& group : groups_) {
      const std::string explanation = chosen_for(group);
      const auto is_alike = [&](const auto& other) {
        const Group& first = *other.second.front();
        return std::tie(first.kernel, first.symptom, first.advice, first.was_examined, other.first) ==
               std::tie(group.kernel, group.symptom, group.advice, group.was_examined, explanation);
      };
      auto alike = std::find_if(merged.begin(), merged.end(), is_alike);
      if (alike == merged.end()) alike = merged.insert(alike, {explanation, {}});
      alike->second.push_back(&group);
    }
    std::vector<Failure> all;
    all.reserve(merged.size());
    for (const auto& [explanation, groups] : merged) all.push_back(failure_of(groups, explanation));
    return all;
  }

 private:
  void add(const Result& result, const KernelInfo* kernel) {
    const Format* dtype = &result.subject->problem().dtype();
    DtypeResults& of_dtype = by_dtype_[{kernel, dtype}];
    if (result.absence == Absence::not_given && result.subject->problem().rows() > 0)
      of_dtype.unjudged.insert(result.output);
    if (result.verdict == Verdict::unsupported) return;
    of_dtype.worst[result.subject] = std::max(of_dtype.worst[result.subject], result.verdict);
    of_dtype.by_output[result.output][result.subject] = result.verdict;
    if (!is_failure(result.verdict)) return;
    const std::string_view output = result.verdict == Verdict::fail ? result.output : std::string_view();
    const auto [place, is_new] = places_.try_emplace({kernel, dtype, output, symptom_of(result)}, groups_.size());
    if (is_new) groups_.push_back({kernel, dtype, output, symptom_of(result)});
    std::vector<const Result*>& results = groups_[place->second].results;
    if (results.empty() || results.back()->subject != result.subject) results.push_back(&result);
  }

  void examine(Group& group) {
    group.was_examined = true;
    DtypeResults& of_dtype = by_dtype_[{group.kernel, group.dtype}];
    const Result& smallest = *group.results.front();
    if (smallest.verdict == Verdict::crash)
      group.advice.where = domain_without_crashes(group.results, of_dtype.worst, *group.kernel, prober_);
    if (smallest.digest.empty()) return;
    if (!of_dtype.advice) {
      const Cases probes = probes_among(with_verdict(of_dtype.worst, Verdict::fail), 5) +
                           probes_among(with_verdict(of_dtype.worst, Verdict::pass), 4);
      of_dtype.advice = prober_.advise(*group.kernel, probes, {of_dtype.unjudged.begin(), of_dtype.unjudged.end()});
    }
    group.advice = *of_dtype.advice;
    if (group.symptom != cause::kWrongValue) return;
    // An explanation must also fit where the kernel passes on like cases.
    const Cases failed = subjects_of(group.results);
    const Cases passed = with_verdict(of_dtype.by_output[group.output], Verdict::pass);
    const Cases alike = of_like_size(regions_.find(failed, passed).passing_inside, failed);
    // A row of one element is a case of its own for many kernels.
    Cases telling = failed;
    std::erase_if(telling, [](const Case* one) { return one->problem().cols() == 1; });
    Cases probes = probes_among(telling.empty() ? failed : telling, 6) + probes_among(alike, 3);
    // Any small error fits a formula with a line in 16 bits, so the largest must fit too.
    if (smallest.subject->problem().op().variants)
      add_once(probes, (*std::ranges::max_element(group.results, {}, &Result::score))->subject);
    group.explained = prober_.explain(*group.kernel, group.output, probes, controls_among(passed));
  }

  // Of those that fit, the one that accounts for most of all the kernel's failures. An exact one counts for more. A
  // loose one must also fit in f32, which shows most.
  [[nodiscard]] std::string chosen_for(const Group& group) const {
    constexpr double kLooseWeight = 0.5;
    const Operator& op = find_operator(group.kernel->op);
    // A line of a formula that is kept in fewer bits shows on ordinary cases too.
    const bool is_rare =
        op.variants && 3 * group.results.size() < by_dtype_.at({group.kernel, group.dtype}).worst.size();
    std::string best;
    double most = 0;
    for (const std::string& name : group.explained.fitting) {
      const bool loose = find_named(explanations_for(op), name)->loose;
      if (loose && is_rare) continue;
      double support = 0;
      for (const Group& other : groups_) {
        if (other.kernel->name != group.kernel->name || !other.was_examined) continue;
        const bool is_twin =
            std::tie(other.kernel, other.output, other.symptom) == std::tie(group.kernel, group.output, group.symptom);
        if (contains(other.explained.favoured, name)) {
          support += (loose ? kLooseWeight : 1) * static_cast<double>(other.results.size());
        } else if (loose && is_twin && other.dtype->bytes == 4 && !contains(other.explained.fitting, name)) {
          support = -kInfinity;
        }
      }
      if (support > most) std::tie(best, most) = std::pair(name, support);
    }
    return best;
  }

  Failure failure_of(const std::vector<const Group*>& groups, const std::string& explanation) {
    const Group* lead = groups.front();
    Failure failure{.was_examined = lead->was_examined && lead->symptom == cause::kWrongValue,
                    .explanation = explanation,
                    .advice = lead->advice};
    std::set<const Case*> failed;
    std::set<const Case*> tried;
    for (const Group* group : groups) {
      if (is_smaller(group->results.front()->subject, lead->results.front()->subject)) lead = group;
      add_once(failure.dtypes, group->dtype->name);
      add_once(failure.outputs, group->output);
      for (const Result* result : group->results) failed.insert(result->subject);
      for (const auto& entry : by_dtype_[{group->kernel, group->dtype}].worst) tried.insert(entry.first);
    }
    failure.count = std::ssize(failed);
    failure.smallest = *lead->results.front();
    if (lead->was_examined && !was_interrupted()) shrink_within(failure, *lead);
    Cases passed;
    for (const Case* subject : tried) {
      if (by_dtype_[{lead->kernel, &subject->problem().dtype()}].worst[subject] == Verdict::pass)
        passed.push_back(subject);
    }
    failed.insert(failure.smallest.subject);
    failure.region = regions_.find({failed.begin(), failed.end()}, passed).text;
    return failure;
  }

  // Unless the smaller case fails for another reason.
  void shrink_within(Failure& failure, const Group& lead) {
    if (lead.kernel->runs_once || by_dtype_[{lead.kernel, lead.dtype}].worst.size() == 1) return;
    auto [subject, result] = shrink(failure.smallest, *lead.kernel, prober_);
    if (!subject) return;
    const Cases both = probes_among(subjects_of(lead.results), 3) + Cases{subject.get()};
    if (!failure.explanation.empty() &&
        !contains(prober_.explain(*lead.kernel, lead.output, both).fitting, failure.explanation))
      return;
    failure.shrunk = std::move(subject);
    failure.smallest = std::move(result);
  }

  Prober prober_;
  RegionFinder regions_;
  std::map<std::pair<const KernelInfo*, const Format*>, DtypeResults> by_dtype_;
  std::map<std::tuple<const KernelInfo*, const Format*, std::string_view, std::string>, size_t> places_;
  std::vector<Group> groups_;
};

}  // namespace

std::vector<Failure> distinct_failures(const std::vector<Result>& results, const std::vector<Backend>& backends,
                                       const Limits& limits, size_t most_examined) {
  return Diagnosis(results, backends, limits).failures(most_examined);
}

}  // namespace normcheck
