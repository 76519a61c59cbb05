#include "harness/results/publish/report.h"

#include "harness/results/publish/escape.h"
#include "support/files/text_file.h"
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

std::vector<ListedFailure> shown_failures(const SavedRun& run) {
  std::vector<ListedFailure> failures = failures_of(run);
  for (ListedFailure& failure : failures) {
    if (run.only_finds_in(failure.impl)) failure.verdict = "finding";
    failure.replay += failure.hint;
  }
  return failures;
}

}  // namespace

int Report::status() const {
  const bool is_worse = (comparison && comparison->is_worse()) || (history && history->is_worse());
  return std::max({end.status, search ? search->status : kPassed, is_worse ? kFailed : kPassed});
}

// It has each word once. What the baseline shows, the nights mostly show too, so they then add nothing.
std::string Report::conclusion() const {
  Conclusion shown = end;
  if (end.status == kPassed && !is_good()) shown.outcome.clear();
  std::vector<std::string> parts;
  if (!shown.outcome.empty() || !shown.caveats.empty()) parts.push_back(shown.headline());
  if (search && search->status != kPassed && !(search->outcome == end.outcome && search->caveats.empty()))
    parts.push_back(Conclusion{search->status, search->outcome, search->caveats}.headline() + " in the search");
  const bool is_worse = comparison && comparison->is_worse();
  if (!is_worse && history && history->is_worse()) {
    parts.push_back(history->conclusion());
  } else if (comparison) {
    parts.push_back(comparison->conclusion());
  }
  return join(parts, "; ");
}

Report publish(const SavedRun& run, const SavedRun* baseline, const std::string& versus,
               const std::vector<std::string>& problems) {
  Report report{run,   overview_of(run), conclude(run, problems), {}, shown_failures(run), speed_table(run, versus),
                versus};
  report.caveats = report.end.caveats;
  for (int number = 0; const std::string& warning : report.end.warnings)
    report.caveats.push_back({fmt::format("WARNING {}", ++number), warning, run.manifest.strict ? kFailed : kPassed});
  if (baseline != nullptr) {
    report.comparison = compare(*baseline, run);
    report.baseline_run = baseline;
    report.baseline = in_words(*baseline);
  }
  return report;
}

void add_search(Report& report, const SavedRun& search) {
  report.search = conclude(search);
  report.found = shown_failures(search);
  std::erase_if(report.found, [&](const ListedFailure& found) {
    return std::ranges::any_of(report.failures, [&](const ListedFailure& own) {
      return own.impl == found.impl && own.smallest == found.smallest && own.outputs == found.outputs;
    });
  });
}

std::string heading_of(const Finding& finding) {
  return fmt::format("{} {}{}{}", finding.op, finding.dtype, finding.outputs.empty() ? "" : ": ",
                     join(finding.outputs, ", "));
}

std::string command_for(const Finding& finding, const SavedRun& run) {
  if (finding.cases.empty()) return "";
  return finding.is_of_speed() ? run.bench_command(finding.impl, finding.cases[0])
                               : run.replay_command(finding.impl, finding.cases[0]);
}

std::string write_reports(const Report& report, const std::filesystem::path& folder) {
  constexpr std::array kWriters = {page_html, summary_markdown, junit_xml, performance_markdown, performance_csv};
  Files files;
  for (size_t i = 0; i < kWriters.size(); ++i) files[kReportFiles.at(i)] = kWriters[i](report);
  require_writable_folder(folder);
  write_files(folder, files);
  return fmt::format("{}. Wrote report.html, summary.md, junit.xml, performance.md and performance.csv to {}\n",
                     legible(report.conclusion()), folder.string());
}

}  // namespace normcheck
