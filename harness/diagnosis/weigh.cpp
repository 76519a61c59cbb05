#include "harness/diagnosis/weigh.h"

#include "harness/cases/fitter.h"
#include "harness/cases/suites/fresh_cases.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

Weighed weigh(const Case& subject, const std::string& output, const KernelInfo& kernel, Prober& prober) {
  for (const Result& result : prober.judge(kernel, subject, output)) {
    if (result.output == output && result.harm.elements > 0) return {subject.id(), output, result.harm};
  }
  return {};
}

// Weighing takes another run, so it is for those that lead by some figure that is at hand.
Results likely_worst(Results failed) {
  constexpr int64_t kPlain = 256;  // elements
  constexpr int64_t kCostly = 1 << 22;
  const auto keep_if = [&](auto is_wanted) {
    if (std::ranges::any_of(failed, is_wanted)) std::erase_if(failed, std::not_fn(is_wanted));
  };
  keep_if([](const Result* one) { return one->subject->elements() <= kCostly; });
  keep_if([](const Result* one) { return one->subject->elements() >= kPlain; });
  using Figure = double (*)(const Result*);
  Results leaders;
  for (const Figure figure : std::to_array<Figure>({
           [](const Result* one) { return one->score; },
           [](const Result* one) { return std::isfinite(one->score) ? one->score : 0; },
           [](const Result* one) { return one->max_ulp; },
           [](const Result* one) { return static_cast<double>(one->subject->elements()); },
           [](const Result* one) { return static_cast<double>(one->subject->problem().cols()); },
           [](const Result* one) { return static_cast<double>(one->subject->problem().rows()); },
       })) {
    // The two that lead, since a score is high also by luck.
    std::ranges::stable_sort(failed, std::greater(), figure);
    for (const Result* result : std::span(failed).first(std::min<size_t>(failed.size(), 2))) add_once(leaders, result);
  }
  return leaders;
}

// With the options of `model`.
std::optional<Case> usual_case(const Case& model, const KernelInfo& kernel) try {
  constexpr double kAffordable = 1 << 22;
  const Problem& problem = model.problem();
  const Operator& op = problem.op();
  Settings plain;
  for (const Option& option : op.options) {
    if (option.is_layout && problem.sets(option.name) && option.kind == Option::Kind::integer)
      plain[option.name] = spell(std::min(problem.number(option.name), 64.0));
  }
  // Of more than two dimensions, none is as long as a row.
  Shape sizes =
      op.dimensions.size() <= 2 ? op.usual_sizes : Shape(op.dimensions.size(), op.dimensions.size() == 3 ? 128 : 32);
  sizes.erase(sizes.begin(), sizes.end() - std::ssize(op.dimensions));
  if (sizes.size() > 2) sizes.front() = 8;
  for (int64_t* most = &sizes.front(); cost_of(problem.resized(sizes, plain)) > kAffordable && *most > 1;) {
    *most /= 2;
    if (*most <= 8) most = &*std::ranges::max_element(sizes);
  }
  const Case subject(problem.resized(sizes, plain), InputKind::parse(op.takes_masks ? "spread=3" : "normal"), 1);
  return Fitter(op, kernel.declared, share_inputs(kernel.weights)).fit(subject);
} catch (const InputError&) {
  return std::nullopt;  // a formula cannot have these sizes together
}

}  // namespace

Severity severity_of(const Results& failed, const KernelInfo& kernel, Prober& prober) {
  Severity severity;
  const Case* model = nullptr;
  for (const Result* result : likely_worst(failed)) {
    const Weighed weighed = weigh(*result->subject, result->output, kernel, prober);
    if (weighed.id.empty() || (model != nullptr && weighed.harm.weight() <= severity.worst.harm.weight())) continue;
    severity.worst = weighed;
    model = result->subject;
  }
  if (model == nullptr || kernel.runs_once) return severity;
  if (const std::optional<Case> usual = usual_case(*model, kernel))
    severity.usual = weigh(*usual, severity.worst.output, kernel, prober);
  if (!severity.usual.id.empty() && severity.usual.harm.weight() > severity.worst.harm.weight())
    severity.worst = severity.usual;
  return severity;
}

}  // namespace normcheck
