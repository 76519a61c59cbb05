#include "harness/results/publish/report.h"

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::string in_words(const SavedRun& baseline) {
  std::vector<std::string> parts = {baseline.path.string()};
  for (const auto& [name, value] : facts_of(baseline.manifest)) {
    if (name == "commit" || name == "finished") parts.push_back(fmt::format("{} {}", name, value));
  }
  return join(parts, ", ");
}

}  // namespace

bool Report::is_good() const {
  return end.status == kPassed && !(comparison && comparison->is_worse()) && !(history && history->is_worse());
}

std::string Report::conclusion() const {
  Conclusion shown = end;
  if (end.status == kPassed && !is_good()) shown.outcome.clear();
  std::vector<std::string> parts;
  if (!shown.outcome.empty() || !shown.caveats.empty()) parts.push_back(shown.headline());
  const bool has_slipped = history && history->is_worse();
  if (has_slipped) parts.push_back(history->conclusion());
  if (comparison && (!has_slipped || comparison->is_worse())) parts.push_back(comparison->conclusion());
  return join(parts, "; ");
}

Report publish(const SavedRun& run, const SavedRun* baseline, const std::string& versus,
               const std::vector<std::string>& problems) {
  Report report{run, overview_of(run), conclude(run, problems), {}, failures_of(run), speed_table(run, versus), versus};
  report.caveats = report.end.caveats;
  for (int number = 0; const std::string& warning : report.end.warnings)
    report.caveats.push_back({fmt::format("WARNING {}", ++number), warning, run.manifest.strict ? kFailed : kPassed});
  for (ListedFailure& failure : report.failures) {
    if (run.only_finds_in(failure.impl)) failure.verdict = "finding";
    failure.replay += failure.hint;
  }
  if (baseline != nullptr) {
    report.comparison = compare(*baseline, run);
    report.baseline_run = baseline;
    report.baseline = in_words(*baseline);
  }
  return report;
}

std::string subject_of(const Finding& finding) {
  return fmt::format("{} {}{}{}", finding.op, finding.dtype, finding.outputs.empty() ? "" : ": ",
                     join(finding.outputs, ", "));
}

std::string command_for(const Finding& finding, const SavedRun& run) {
  if (finding.cases.empty()) return "";
  return finding.is_of_speed() ? run.bench_command(finding.impl, finding.cases[0])
                               : run.replay_command(finding.impl, finding.cases[0]);
}

Files files_of(const Report& report) {
  return {{"summary.md", summary_markdown(report)},
          {"performance.md", performance_markdown(report)},
          {"performance.csv", performance_csv(report)},
          {"junit.xml", junit_xml(report)},
          {"report.html", page_html(report)}};
}

}  // namespace normcheck
