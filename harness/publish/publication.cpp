#include "harness/publish/publication.h"

#include "harness/history/circumstances.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::vector<Caveat> caveats_of(const SavedRun& run, const Tally& tally, const std::vector<std::string>& problems) {
  std::vector<Caveat> caveats;
  const std::string shard = run.fact("/shard");
  if (!problems.empty()) caveats.push_back({"A STEP FAILED", join(problems, "; ")});
  if (!run.is_complete()) caveats.push_back({"INCOMPLETE", "The run was interrupted, so some cases have no result."});
  if (tally.count(is_decided) == 0) caveats.push_back({"NOTHING WAS JUDGED", "No case has passed or failed."});
  for (const auto& claim : field_of(run.manifest, "judged").items()) {
    // What one shard lacks another may have.
    if (claim.value() == false && caveats.empty() && shard.empty())
      caveats.push_back(
          {"NOTHING WAS JUDGED of " + claim.key(), "It was asked for, but no case has passed or failed."});
  }
  if (!miscount(run).empty()) caveats.push_back({"ROWS ARE MISSING OR ADDED", miscount(run)});
  if (!shard.empty()) {
    caveats.push_back({"ONE SHARD",
                       fmt::format("This is shard {} alone; `normcheck merge` joins it with the others.", shard),
                       false});
  }
  return caveats;
}

std::string in_words(const SavedRun& baseline) {
  std::vector<std::string> parts = {baseline.path.string()};
  for (const auto& [name, value] : facts_of(baseline)) {
    if (name == "commit" || name == "finished") parts.push_back(fmt::format("{} {}", name, value));
  }
  return join(parts, ", ");
}

}  // namespace

bool Publication::is_good() const {
  return failures.empty() && std::ranges::none_of(caveats, &Caveat::fails) && !(comparison && comparison->is_worse());
}

std::string Publication::conclusion() const {
  std::vector<std::string> parts;
  if (is_good()) parts.emplace_back("PASSED");
  if (!failures.empty()) parts.emplace_back("FAILED");
  for (const Caveat& caveat : caveats) parts.push_back(caveat.name);
  if (comparison) parts.push_back(comparison->conclusion());
  return join(parts, "; ");
}

Publication publish(const SavedRun& run, const SavedRun* baseline, const std::string& versus,
                    const std::vector<std::string>& problems) {
  Publication publication{.run = run, .speeds = speed_table(run, versus), .versus = versus};
  publication.overview = overview_of(run);
  publication.caveats = caveats_of(run, publication.overview.tally, problems);
  publication.failures = failures_of(run);
  if (baseline != nullptr) {
    publication.comparison = compare(*baseline, run);
    publication.baseline = in_words(*baseline);
  }
  return publication;
}

std::string subject_of(const Finding& finding) {
  return fmt::format("{} {}{}{}", finding.op, finding.dtype, finding.outputs.empty() ? "" : ": ",
                     join(finding.outputs, ", "));
}

std::map<std::string, std::string> files_of(const Publication& publication) {
  return {{"summary.md", summary_markdown(publication)},
          {"performance.md", performance_markdown(publication)},
          {"performance.csv", performance_csv(publication)},
          {"junit.xml", junit_xml(publication)},
          {"report.html", page_html(publication)}};
}

}  // namespace normcheck
