#include "harness/diagnosis/weigh.h"

#include "harness/diagnosis/probes.h"

namespace normcheck {
namespace {

Weighed weigh(const Case& test_case, const std::string& output, const KernelInfo& kernel, Prober& prober) {
  for (const Result& result : prober.judge(kernel, test_case, output)) {
    if (result.output == output && result.harm.elements > 0) return {test_case.id(), output, result.harm};
  }
  return {};
}

// Weighing takes another run, so it is for those that lead by some figure that is at hand.
Results likely_worst(Results failed) {
  constexpr int64_t kPlain = 256;  // elements
  constexpr int64_t kCostly = 1 << 22;
  prefer(failed, [](const Result* one) { return one->test_case->elements() <= kCostly; });
  prefer(failed, [](const Result* one) { return one->test_case->elements() >= kPlain; });
  using Figure = double (*)(const Result*);
  Results leaders;
  for (const Figure figure : std::to_array<Figure>({
           [](const Result* one) { return one->score; },
           [](const Result* one) { return std::isfinite(one->score) ? one->score : 0; },
           [](const Result* one) { return one->max_ulp; },
           [](const Result* one) { return static_cast<double>(one->test_case->elements()); },
           [](const Result* one) { return static_cast<double>(one->test_case->problem().cols()); },
           [](const Result* one) { return static_cast<double>(one->test_case->problem().rows()); },
       })) {
    // The two that lead, since a score is high also by luck.
    std::ranges::stable_sort(failed, std::greater(), figure);
    for (const Result* result : std::span(failed).first(std::min<size_t>(failed.size(), 2))) add_once(leaders, result);
  }
  return leaders;
}

}  // namespace

Severity severity_of(const Results& failed, const KernelInfo& kernel, Prober& prober) {
  Severity severity;
  const Case* model = nullptr;
  for (const Result* result : likely_worst(failed)) {
    const Weighed weighed = weigh(*result->test_case, result->output, kernel, prober);
    if (weighed.id.empty() || (model != nullptr && weighed.harm.weight() <= severity.worst.harm.weight())) continue;
    severity.worst = weighed;
    model = result->test_case;
  }
  if (model == nullptr || kernel.runs_once) return severity;
  if (const std::optional<Case> usual = usual_case(*model, kernel))
    severity.usual = weigh(*usual, severity.worst.output, kernel, prober);
  if (!severity.usual.id.empty() && severity.usual.harm.weight() > severity.worst.harm.weight())
    severity.worst = severity.usual;
  return severity;
}

}  // namespace normcheck
