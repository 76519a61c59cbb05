#include "harness/results/overview.h"

#include <cmath>
#include <map>
#include <set>

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

// Returns the verdicts of those that it drops.
Tally keep_within_limit(std::vector<Group>& groups) {
  constexpr size_t kMost = 3000;
  const auto fails = [](const Group& group) { return group.tally.count(is_failure) > 0; };
  size_t failing = std::min<size_t>(std::ranges::count_if(groups, fails), kMost);
  size_t others = kMost - failing;
  std::vector<Group> kept;
  Tally dropped;
  for (Group& group : groups) {
    if (size_t& room = fails(group) ? failing : others; room > 0) {
      --room;
      kept.push_back(std::move(group));
    } else {
      dropped += group.tally;
    }
  }
  groups = std::move(kept);
  return dropped;
}

std::vector<KernelTotal> totals_of(const SavedRun& run, const std::vector<Group>& all, const Overview& overview) {
  std::map<std::string_view, KernelTotal> named;
  for (const Group& group : overview.groups) named[group.impl].impl = group.impl;
  for (const Group& group : all) {
    const auto found = named.find(group.impl);
    if (found == named.end()) continue;
    KernelTotal& total = found->second;
    total.tally += group.tally;
    total.worst_pass = std::fmax(total.worst_pass, group.worst_pass);
    if (!group.has_evidence) continue;
    total.cases += group.cases;
    add_once(total.ops, group.op);
    add_once(total.dtypes, group.dtype);
  }
  std::vector<KernelTotal> totals;
  for (auto& [impl, total] : named) {
    total.version = run.listing_of(impl).version;
    totals.push_back(std::move(total));
  }
  return totals;
}

void add_gaps(const SavedRun& run, Overview& overview) {
  for (const Group& group : overview.groups) {
    for (const Gap& gap : group.gaps) {
      overview.not_checked.push_back(
          {std::string(group.impl), "too little",
           fmt::format("{} of {} in {}: {}", gap.output, group.op, group.dtype, gap.reason)});
    }
  }
  for (const auto& [op, text] : run.manifest.domains)
    overview.not_checked.push_back({without_hash(op), "undefined", text});
}

void add_remarks(const SavedRun& run, const std::vector<Group>& all, Overview& overview) {
  std::map<std::string, std::vector<const Group*>> backends;
  for (const KernelTotal& kernel : overview.kernels) backends.try_emplace(run.backend_of(kernel.impl));
  std::vector<std::string_view> ops(run.manifest.ops.begin(), run.manifest.ops.end());
  for (const Group& group : all) {
    add_once(ops, group.op);
    if (const auto found = backends.find(run.backend_of(group.impl)); found != backends.end())
      found->second.push_back(&group);
  }
  for (const auto& [name, groups] : backends) {
    std::vector<std::string_view> absent = ops;
    for (const Group* group : groups) std::erase(absent, group->op);
    if (!absent.empty() && !run.manifest.has_calls())
      overview.not_checked.push_back({name, "no kernel", join({absent.begin(), absent.end()}, ", ")});
    for (const Verdict verdict : {Verdict::unsupported, Verdict::undecided, Verdict::known}) {
      const Remark remark = {name, std::string(name_of(verdict)), frequent_causes(groups, verdict)};
      if (!remark[2].empty()) (verdict == Verdict::known ? overview.known : overview.not_checked).push_back(remark);
    }
  }
  add_gaps(run, overview);
  for (const auto& [name, backend] : run.manifest.backends) {
    if (!backend.unavailable.empty()) overview.not_checked.push_back({name, "not run", backend.unavailable});
    if (backend.is_emulated)
      overview.not_checked.push_back(
          {name, "no GPU", "it ran on the CPU, which shows its logic but not a GPU's rounding"});
  }
}

}  // namespace

Facts facts_of(const Manifest& manifest) {
  constexpr size_t kShortCommit = 12;
  const std::string& commit = manifest.commit;
  const std::string mark = commit.substr(std::min(commit.find_first_not_of("0123456789abcdef"), commit.size()));
  Facts facts = {{"suite", manifest.suite},
                 {"cases", manifest.cases > 0 ? std::to_string(manifest.cases) : ""},
                 {"commit", commit.substr(0, std::min(kShortCommit, commit.size() - mark.size())) + mark},
                 {"machine", manifest.cpu},
                 {"finished", manifest.finished}};
  std::erase_if(facts, [](const auto& fact) { return fact.second.empty(); });
  return facts;
}

Overview overview_of(const SavedRun& run) {
  const std::vector<Group> all = groups_of(run);
  Overview overview{.facts = facts_of(run.manifest), .groups = all};
  for (const Group& group : all) overview.tally += group.tally;
  overview.left_out = keep_within_limit(overview.groups);
  overview.kernels = totals_of(run, all, overview);
  add_remarks(run, all, overview);
  return overview;
}

}  // namespace normcheck
