#include "harness/results/conclusion.h"

#include "support/input_error.h"

namespace normcheck {
namespace {

// What was asked for, or was given by a kernel, and has too little evidence. None if all is well.
std::optional<Caveat> unjudged(const SavedRun& run, const std::vector<Group>& groups) {
  const auto caveat = [&](const std::string& name, std::string text) {
    for (const auto& domain : run.manifest.domains)
      text += fmt::format(" In {}, {}.", without_hash(domain.first), domain.second);
    return Caveat{name, text, kBadInput};
  };
  const std::string nothing = "No case has failed, and none has passed with a finite element and a useful bound.";
  if (std::ranges::none_of(groups, &Group::has_evidence)) return caveat("NOTHING WAS JUDGED", nothing);
  for (const auto& [what, is_judged] : run.manifest.judged) {
    if (!is_judged) return caveat("NOTHING WAS JUDGED of " + what, nothing);
  }
  if (const Doubt doubt = run.manifest.has_calls() ? doubt_in(run.accuracy) : Doubt();
      run.manifest.made_by == kWatch ? doubt.is_large() : doubt.open > 0) {
    return caveat("TOO LITTLE WAS JUDGED", fmt::format("No call has failed, but {} of {} have no verdict.", doubt.open,
                                                       counted(doubt.calls, "call")));
  }
  for (const Group& group : groups) {
    if (group.gaps.empty() || run.only_finds_in(group.impl)) continue;
    const Gap& gap = group.gaps.front();
    return caveat(fmt::format("{} WAS JUDGED of {} for {} of {} in {}", gap.is_total ? "NOTHING" : "TOO LITTLE",
                              group.impl, gap.output, group.op, group.dtype),
                  fmt::format("No case has failed, but {}.", gap.reason));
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
  const bool is_part = manifest.is_part();
  const std::optional<Caveat> missed = unjudged(run, groups);
  const bool has_evidence = std::ranges::any_of(groups, &Group::has_evidence);

  Conclusion end{.warnings = is_part ? manifest.notices : warnings_of(run, groups)};
  if (!problems.empty()) end.caveats.push_back({"A STEP FAILED", join(problems, "; ")});
  if (!manifest.complete)
    end.caveats.push_back({"INCOMPLETE", "The run was interrupted, so some cases have no result."});
  if (missed && !is_part && !has_failed && (!has_evidence || end.caveats.empty())) end.caveats.push_back(*missed);
  if (is_part) {
    end.caveats.push_back(
        {"ONE SHARD",
         fmt::format("This is shard {} alone; `normcheck merge` joins it with the others.", manifest.shard), kPassed});
  }

  for (const Caveat& caveat : end.caveats) end.status = std::max(end.status, caveat.status);
  if (end.status == kPassed) end.outcome = has_evidence ? "PASSED" : "NOTHING FAILED";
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
