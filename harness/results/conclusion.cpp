#include "harness/results/conclusion.h"

#include "support/input_error.h"

namespace normcheck {
namespace {

// What was asked for and has no evidence; "" if that is everything. None if all is well.
std::optional<std::string> unjudged(const SavedRun& run, const std::vector<Group>& groups) {
  if (std::ranges::none_of(groups, &Group::is_judged)) return "";
  for (const auto& [what, is_judged] : run.manifest.judged) {
    if (!is_judged) return " of " + what;
  }
  return std::nullopt;
}

}  // namespace

Conclusion conclude(const SavedRun& run, const std::vector<std::string>& problems) {
  const Manifest& manifest = run.manifest;
  const std::vector<Group> groups = groups_of(run);
  const bool has_failed = std::ranges::any_of(
      groups, [&](const Group& group) { return group.tally.count(is_failure) > 0 && !run.only_finds_in(group.impl); });
  // What one shard lacks another may have, so that is for the merge to say.
  const bool is_part = !manifest.shard.empty() && !manifest.shard.ends_with("/1");
  const std::optional<std::string> missed = unjudged(run, groups);

  Conclusion end{.warnings = is_part ? manifest.notices : warnings_of(run, groups)};
  if (!problems.empty()) end.caveats.push_back({"A STEP FAILED", join(problems, "; ")});
  if (!manifest.complete)
    end.caveats.push_back({"INCOMPLETE", "The run was interrupted, so some cases have no result."});
  if (missed && !is_part && !has_failed && (missed->empty() || end.caveats.empty())) {
    end.caveats.push_back({"NOTHING WAS JUDGED" + *missed,
                           "No case has failed, and none has passed with a finite element of its main output.",
                           kBadInput});
  }
  if (!run.miscount().empty()) end.caveats.push_back({"ROWS ARE MISSING OR ADDED", run.miscount()});
  if (is_part) {
    end.caveats.push_back(
        {"ONE SHARD",
         fmt::format("This is shard {} alone; `normcheck merge` joins it with the others.", manifest.shard), kPassed});
  }

  for (const Caveat& caveat : end.caveats) end.status = std::max(end.status, caveat.status);
  if (end.status == kPassed) end.outcome = missed == "" ? "NOTHING FAILED" : "PASSED";
  if (has_failed || (end.status == kPassed && manifest.strict && !end.warnings.empty())) {
    end.status = kFailed;
    end.outcome = has_failed ? "FAILED" : "FAILED (strict)";
  }
  return end;
}

std::string Conclusion::headline() const {
  std::vector<std::string> parts(outcome.empty() ? 0 : 1, outcome);
  for (const Caveat& caveat : caveats) parts.push_back(caveat.name);
  return join(parts, "; ") + (warnings.empty() ? "" : ", with " + counted(std::ssize(warnings), "warning"));
}

std::string Conclusion::line() const {
  if (warnings.empty()) return headline();
  return fmt::format("{}{} {}", headline(), warnings.size() == 1 ? ":" : ", the first:", warnings.front());
}

}  // namespace normcheck
