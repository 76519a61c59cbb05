#pragma once

#include "harness/results/conclusion.h"

namespace normcheck {

// Those that a run has of the suite, cases, commit, machine and finish, by these names.
using Facts = std::vector<std::pair<std::string, std::string>>;
Facts facts_of(const Manifest& manifest);

// As run.json explains them, or else as far as the rows tell.
std::vector<ListedFailure> failures_of(const SavedRun& run);

struct KernelTotal {
  std::string_view impl;
  std::string version;
  Tally tally;
  double worst_pass = kNoFigure;
  // Of the groups with evidence.
  int64_t cases = 0;
  std::vector<std::string> ops;
  std::vector<std::string> dtypes;
};

// "onednn", "unsupported", "no f16 (12)"
using Remark = std::array<std::string, 3>;

// What a run comes to. However large the run, it is small enough to be shown whole.
struct Overview {
  Facts facts;
  Tally tally;
  std::vector<Group> groups;
  std::vector<KernelTotal> kernels;  // that have one of those groups
  Tally left_out;                    // of the groups beyond a limit; those that fail are the last to go
  std::vector<Remark> not_checked;
  std::vector<Remark> known;
};

Overview overview_of(const SavedRun& run);

}  // namespace normcheck
