#include "harness/bisect/bisect.h"
#include "harness/bisect/sampler.h"
#include "harness/bisect/worktree.h"
#include "harness/report/layout.h"
#include "harness/session/session.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

int end_step(int status, const std::string& reason) {
  fmt::print("{}: {}\n", status == kSkip ? "skip" : status == kPassed ? "good" : "bad", printable(reason));
  return status;
}

int judge_alone(const SavedRun& run) {
  const auto failure = std::ranges::find_if(run.accuracy, is_failure, &AccuracyRow::verdict);
  if (failure != run.accuracy.end())
    return end_step(kFailed, fmt::format("{} on {}: {}", failure->impl, failure->id, failure->cause));
  if (std::ranges::none_of(run.accuracy, is_decided, &AccuracyRow::verdict))
    return end_step(kSkip, "nothing was judged");
  return end_step(kPassed, "nothing fails");
}

int judge_against(const SavedRun& good, const SavedRun& run, std::optional<Symptom> symptom) {
  const Comparison comparison = compare(good, run);
  fmt::print("{}\n", describe(comparison));
  bool is_hidden = (symptom == Symptom::speed ? comparison.timings : comparison.results) == 0;
  for (const Finding& finding : comparison.findings) {
    const bool is_sought =
        symptom ? shows(finding, *symptom) : finding.is_worse && finding.change != Change::no_longer_checked;
    if (is_sought) return end_step(kFailed, std::string(name_of(finding.change)));
    is_hidden = is_hidden || (symptom == Symptom::accuracy && finding.change == Change::newly_failing);
  }
  return is_hidden ? end_step(kSkip, "it cannot be compared with " + good.path.string())
                   : end_step(kPassed, "no such change since " + good.path.string());
}

}  // namespace

int bisect_step(Order order, const Search& search) {
  if (search.against.empty() && search.symptom.value_or(Symptom::fail) != Symptom::fail)
    reject("--for {} needs --against DIR, a run of a good commit", kSymptomNames[static_cast<size_t>(*search.symptom)]);
  const std::optional<SavedRun> good = search.against.empty() ? std::nullopt : std::optional(read_run(search.against));
  if (order.times && good->speed.empty()) reject("--against: {} has no timings; make it with bench", search.against);
  const ScratchFolder scratch;
  const Sampler sampler{std::move(order), search.build, scratch.path};
  sampler.check_order();
  try {
    sampler.build(".");
    const SavedRun run = sampler.run(nullptr);
    return good ? judge_against(*good, run, search.symptom) : judge_alone(run);
  } catch (const Untestable& untestable) {
    return end_step(kSkip, untestable.reason);
  }
}

}  // namespace normcheck
