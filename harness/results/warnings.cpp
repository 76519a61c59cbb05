#include <cmath>
#include "harness/results/conclusion.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

using Warnings = std::vector<std::string>;

int64_t count_in(const CaseCounts& counts, const std::string& impl, const std::string& name) {
  return counts.contains(impl) && counts.at(impl).contains(name) ? counts.at(impl).at(name) : 0;
}

Warnings refusals(const Manifest& manifest, const std::vector<Group>& groups) {
  Warnings warnings;
  for (const auto& [impl, reasons] : manifest.refused) {
    int64_t refused = 0;
    int64_t taken = 0;
    for (const auto& reason : reasons) refused += reason.second;
    for (const Group& group : groups) taken += group.impl == impl ? group.cases : 0;
    warnings.push_back(fmt::format("{} refused {} of {} at run time: {}", impl, refused,
                                   counted(refused + taken, "case"), most_frequent(reasons)));
  }
  return warnings;
}

Warnings unchecked_promises(const Manifest& manifest) {
  Warnings warnings;
  for (const auto& [impl, promises] : manifest.promises_checked) {
    for (const auto& [promise, checked] : promises) {
      const int64_t refused = count_in(manifest.promises_refused, impl, promise);
      if (checked > 0 && refused == 0) continue;
      const std::string start = fmt::format("{} promises {}, which went unchecked", impl, promise);
      warnings.push_back(
          refused == 0
              ? start + ": no case lent itself to the further call that this takes"
              : fmt::format("{} in {} of {}: it did not take the further call, with the same rows or with fewer", start,
                            refused, counted(refused + checked, "case")));
    }
  }
  return warnings;
}

Warnings only_known_crashes(const SavedRun& run) {
  const auto gave_outputs = [](const AccuracyRow& row) { return !std::isnan(row.score); };
  if (std::ranges::any_of(run.accuracy, gave_outputs) ||
      std::ranges::find(run.accuracy, Verdict::known, &AccuracyRow::verdict) == run.accuracy.end())
    return {};
  return {"no element was compared, since every call ended in a crash or a timeout that is on record"};
}

Warnings findings(const SavedRun& run, const std::vector<Group>& groups) {
  std::map<std::string, std::vector<std::string>> by_backend;
  for (const Group& group : groups) {
    if (group.tally.count(is_failure) > 0 && run.only_finds_in(group.impl))
      add_once(by_backend[run.backend_of(group.impl)], group.op);
  }
  Warnings warnings;
  for (const auto& [backend, ops] : by_backend)
    warnings.push_back(fmt::format("{} has findings, which are not on record, in {}", backend, join(ops, ", ")));
  return warnings;
}

}  // namespace

Warnings warnings_of(const SavedRun& run, const std::vector<Group>& groups) {
  const Manifest& manifest = run.manifest;
  const auto is_timed = [](const SpeedRow& row) { return row.ns.median > 0; };
  const bool is_untimed =
      contains(manifest.files, "speed.csv") && manifest.complete && std::ranges::none_of(run.speed, is_timed);
  return refusals(manifest, groups) + unchecked_promises(manifest) + manifest.notices + only_known_crashes(run) +
         findings(run, groups) + Warnings(is_untimed ? 1 : 0, "nothing was timed");
}

}  // namespace normcheck
