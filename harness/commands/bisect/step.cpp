#include "harness/commands/bisect/bisect.h"
#include "harness/commands/bisect/sampler.h"
#include "harness/commands/sweep/sweep.h"
#include "support/input_error.h"
#include "support/process.h"
#include "support/terminal.h"
#include "support/text.h"

namespace normcheck {
namespace {

int end_step(int status, const std::string& reason) {
  say("{}: {}\n", status == kSkip ? "skip" : status == kPassed ? "good" : "bad", reason);
  return status;
}

int judge_alone(const SavedRun& run) {
  const auto failure = std::ranges::find_if(run.accuracy, is_failure, &AccuracyRow::verdict);
  if (failure != run.accuracy.end())
    return end_step(kFailed, fmt::format("{} on {}: {}", failure->impl, failure->id, failure->cause));
  const Conclusion end = conclude(run);
  return end.status == kPassed ? end_step(kPassed, "nothing fails") : end_step(kSkip, lowercase(end.headline()));
}

int judge_against(const SavedRun& good, const SavedRun& run, std::optional<Symptom> symptom) {
  const Comparison comparison = compare(good, run);
  say("{}\n", describe(comparison));
  bool is_hidden = (symptom == Symptom::speed ? comparison.timings : comparison.results) == 0;
  int64_t refused = 0;
  for (const Finding& finding : comparison.findings) {
    const bool is_sought =
        symptom ? shows(finding, *symptom) : finding.is_worse && finding.change != Change::no_longer_checked;
    if (is_sought) return end_step(kFailed, std::string(name_of(finding.change)));
    // The step's own suite may be narrower. Cases that it ran and could not decide are another matter.
    if (finding.change == Change::no_longer_checked && finding.is_in_both) refused += std::ssize(finding.cases);
    is_hidden = is_hidden || (symptom == Symptom::accuracy && finding.change == Change::newly_failing) ||
                (symptom == Symptom::speed && finding.change == Change::speed_not_decided);
  }
  return is_hidden || refused > comparison.results ? end_step(kSkip, "it cannot be compared with " + good.path.string())
                                                   : end_step(kPassed, "no such change since " + good.path.string());
}

// git bisect moves neither submodules nor what was built, and stale code would get the wrong commit blamed.
void require_fresh_code(const RunOptions& options, bool was_built) {
  const Ended status = run_program({"git", "submodule", "status", "--recursive", "--", ":/"});
  for (const std::string& line : split(status.is_ok ? status.output : "", '\n')) {
    if (!line.starts_with('+')) continue;
    reject("the submodule {} is not where this commit has it; start --build with: git submodule update --recursive",
           split(line, ' ').at(1));
  }
  const Ended head = run_program({"git", "rev-parse", "--git-path", "HEAD"});
  if (!head.is_ok) return;
  const auto checked_out = std::filesystem::last_write_time(trim(head.output));
  for (const std::string& impl : options.impls) {
    if (!impl.ends_with(".so") || !std::filesystem::exists(impl) ||
        std::filesystem::last_write_time(impl) >= checked_out)
      continue;
    say("Note: {} is older than this checkout{}\n", impl,
        was_built ? ", and --build has not touched it" : "; does it need a --build?");
  }
}

}  // namespace

int bisect_step(RunOptions options, const Search& search) {
  if (search.against.empty() && search.symptom.value_or(Symptom::fail) != Symptom::fail)
    reject("--for {} needs --against DIR, a run of a good commit", kSymptomNames[static_cast<size_t>(*search.symptom)]);
  const std::optional<SavedRun> good = search.against.empty() ? std::nullopt : std::optional(read_run(search.against));
  if (options.times && good->speed.empty()) reject("--against: {} has no timings; make it with bench", search.against);
  const Sampler sampler{std::move(options), search.build, search.tests};
  sampler.check_options();
  try {
    sampler.build(".");
    require_fresh_code(sampler.options, !search.build.empty());
    const SavedRun run = sampler.run(nullptr);
    return good ? judge_against(*good, run, search.symptom) : judge_alone(run);
  } catch (const Untestable& untestable) {
    return end_step(kSkip, untestable.reason);
  }
}

}  // namespace normcheck
