#pragma once

#include <optional>

#include "harness/results/history/compare.h"
#include "harness/results/history/trend.h"
#include "harness/results/overview.h"
#include "harness/results/publish/speed_table.h"

namespace normcheck {

// All that the reports say of a run, which must outlive it. The writers turn it into files.
struct Report {
  // "PASSED", or all that speaks against that: "FAILED; WORSE: slower".
  [[nodiscard]] std::string conclusion() const;
  [[nodiscard]] bool is_good() const { return status() == kPassed; }
  [[nodiscard]] int status() const;

  const SavedRun& run;
  Overview overview;
  Conclusion end;
  std::vector<Caveat> caveats;  // its own, and its warnings
  std::vector<ListedFailure> failures;
  std::vector<SpeedLine> speeds;
  std::string versus;
  std::optional<Comparison> comparison;
  const SavedRun* baseline_run = nullptr;
  std::string baseline;  // in words
  std::optional<History> history;
  std::optional<Conclusion> search;  // of the run with fresh cases, and with those that earlier searches found
  std::vector<ListedFailure> found;  // its failures, but for those that the run has too
};

// `baseline` may be null. `problems` are what went wrong around the run. Throws InputError.
Report publish(const SavedRun& run, const SavedRun* baseline, const std::string& versus,
               const std::vector<std::string>& problems);
void add_search(Report& report, const SavedRun& search);

inline constexpr std::string_view kNothingCompared = "There is no baseline, so nothing was compared.";
std::string heading_of(const Finding& finding);  // "layer_norm f32: y, rstd"
// What shows a finding again: a replay, or for one of speed a benchmark. Empty if it has no case.
std::string command_for(const Finding& finding, const SavedRun& run);

std::string comparison_markdown(const SavedRun& before, const SavedRun& after, Comparison comparison);
std::string summary_markdown(const Report& report);
std::string performance_markdown(const Report& report);
std::string performance_csv(const Report& report);
std::string junit_xml(const Report& report);
std::string page_html(const Report& report);
inline constexpr std::array kReportFiles = {"report.html", "summary.md", "junit.xml", "performance.md",
                                            "performance.csv"};
// Writes all of them, and gives a line that says so. Throws InputError.
std::string write_reports(const Report& report, const std::filesystem::path& folder);

}  // namespace normcheck
