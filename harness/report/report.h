#pragma once

#include "harness/judge/known.h"
#include "harness/timing/bench.h"

namespace normcheck {

// All that a run found. The writers turn it into files and text.
struct Report {
  [[nodiscard]] bool failed() const;
  // Puts results and timings in an order that depends on nothing but what they are of.
  void sort();

  std::string suite;
  std::vector<Case> cases;
  std::vector<Backend> backends;
  Limits limits;
  Judged judged;
  std::vector<KnownFailure> known;
  std::optional<std::vector<Timing>> timings;
  bool complete = true;
  double seconds = 0;
  std::string replay_flags;  // what a replay needs beside the case and the kernel, ready for a shell
};

using VerdictCounts = std::array<int64_t, kVerdictNames.size()>;

// The back end that has this kernel.
const Backend& backend_of(const Report& report, const std::string& impl);

std::string accuracy_csv(const Report& report);
std::string speed_csv(const Report& report);
std::string run_json(const Report& report);
// For a person: the counts, the timings, what was not checked, and each distinct failure once.
std::string summary(const Report& report);
// Every result of a run of one case, at length.
std::string explanation(const Report& report);

}  // namespace normcheck
