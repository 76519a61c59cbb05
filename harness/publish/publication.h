#pragma once

#include <optional>

#include "harness/history/compare.h"
#include "harness/publish/failure_list.h"
#include "harness/publish/overview.h"
#include "harness/publish/speed_table.h"

namespace normcheck {

// Why the results may not be taken as they stand.
struct Caveat {
  std::string name;
  std::string text;
  bool fails = true;
};

// All that the reports say of a run, which must outlive it. The writers turn it into files.
struct Publication {
  // "PASSED", or all that speaks against that: "FAILED; WORSE: slower".
  [[nodiscard]] std::string conclusion() const;
  [[nodiscard]] bool is_good() const;

  const SavedRun& run;
  Overview overview;
  std::vector<Caveat> caveats;
  std::vector<ListedFailure> failures;
  std::vector<SpeedLine> speeds;
  std::string versus;
  std::optional<Comparison> comparison;
  std::string baseline;  // in words
};

// `baseline` may be null. `problems` are what went wrong around the run. Throws InputError.
Publication publish(const SavedRun& run, const SavedRun* baseline, const std::string& versus,
                    const std::vector<std::string>& problems);

inline constexpr std::string_view kNothingCompared = "There is no baseline, so nothing was compared.";
std::string subject_of(const Finding& finding);  // "layer_norm f32: y, rstd"

std::string summary_markdown(const Publication& publication);
std::string performance_markdown(const Publication& publication);
std::string performance_csv(const Publication& publication);
std::string junit_xml(const Publication& publication);
std::string page_html(const Publication& publication);
// All of them, by their names.
std::map<std::string, std::string> files_of(const Publication& publication);

}  // namespace normcheck
