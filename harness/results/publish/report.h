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
  [[nodiscard]] bool is_good() const;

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
};

// `baseline` may be null. `problems` are what went wrong around the run. Throws InputError.
Report publish(const SavedRun& run, const SavedRun* baseline, const std::string& versus,
               const std::vector<std::string>& problems);

inline constexpr std::string_view kNothingCompared = "There is no baseline, so nothing was compared.";
std::string subject_of(const Finding& finding);  // "layer_norm f32: y, rstd"
// What shows a finding again: a replay, or for one of speed a benchmark. Empty if it has no case.
std::string command_for(const Finding& finding, const SavedRun& run);

std::string comparison_markdown(const SavedRun& before, const SavedRun& after, Comparison comparison);
std::string summary_markdown(const Report& report);
std::string performance_markdown(const Report& report);
std::string performance_csv(const Report& report);
std::string junit_xml(const Report& report);
std::string page_html(const Report& report);
// All of them, by their names.
Files files_of(const Report& report);

}  // namespace normcheck
