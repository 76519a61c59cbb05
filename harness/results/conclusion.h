#pragma once

#include "harness/results/groups.h"

namespace normcheck {

inline constexpr int kPassed = 0;
inline constexpr int kFailed = 1;
inline constexpr int kBadInput = 2;  // or nothing was judged

// Why the results may not be taken as they stand.
struct Caveat {
  std::string name;
  std::string text;
  int status = kFailed;  // that it leads to
};

struct Conclusion {
  // "PASSED with 2 warnings", or all that speaks against that: "FAILED; INCOMPLETE".
  [[nodiscard]] std::string headline() const;
  // The same with the first warning, for the last line of a terminal.
  [[nodiscard]] std::string line() const;

  int status = kPassed;
  std::string outcome;  // "PASSED" or "FAILED"; empty if the caveats say all
  std::vector<Caveat> caveats;
  std::vector<std::string> warnings;
};

// Whether a run has passed. Every command, writer and front end asks here. `problems` are what went wrong around it.
Conclusion conclude(const SavedRun& run, const std::vector<std::string>& problems = {});

// What fails nothing unless the run is strict, but its user would want to know.
std::vector<std::string> warnings_of(const SavedRun& run, const std::vector<Group>& groups);

}  // namespace normcheck
