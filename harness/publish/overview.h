#pragma once

#include "harness/publish/groups.h"
#include "harness/publish/manifest.h"

namespace normcheck {

struct KernelTotal {
  std::string_view impl;
  std::string version;
  Tally tally;
  double worst_pass = kNoFigure;
};

// "onednn", "unsupported", "no f16 (12)"
using Remark = std::array<std::string, 3>;
inline constexpr std::string_view kNotRun = "not run";  // said of a back end that could not load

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
