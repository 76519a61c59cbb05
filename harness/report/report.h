#pragma once

#include "harness/diagnosis/failures.h"
#include "harness/judge/known.h"
#include "harness/run/fingerprint.h"
#include "harness/run/shard.h"
#include "harness/timing/bench.h"

namespace normcheck {

inline constexpr int kRunFormatVersion = 1;

// Each thing that was asked for, in words, and whether anything of it was judged.
using Coverage = std::map<std::string, bool>;

// All that a run found. The writers turn it into files and text.
struct Report {
  // Puts results and timings in an order that depends on nothing but what they are of.
  void sort();

  std::string suite;
  std::vector<Case> cases;
  std::vector<Backend> backends;
  std::vector<Job> jobs;
  std::optional<Shard> shard;  // that the jobs are cut down to
  Fingerprint fingerprint;     // of all the jobs
  Limits limits;
  Judged judged;
  std::vector<KnownFailure> known;
  std::optional<std::vector<Timing>> timings;
  std::vector<Failure> failures;
  Coverage coverage;
  bool complete = true;
  double seconds = 0;
  std::string replay_flags;  // what a replay needs beside the case and the kernel
  std::function<std::string(const Backend&, const Result&)> how_to_repeat;  // a line for the user, or none
};

using VerdictCounts = std::array<int64_t, kVerdictNames.size()>;

// The back end that has this kernel.
const Backend& backend_of(const Report& report, const std::string& impl);

std::string accuracy_csv(const Report& report);
std::string speed_csv(const Report& report);
std::string run_json(const Report& report);
// Those of them that the report has, by their names.
std::map<std::string, std::string> files_of(const Report& report);
// For a person: the counts, the timings, what was not checked, and each distinct failure once.
std::string summary(const Report& report);
// Every result of a run of one case, at length.
std::string explanation(const Report& report);

}  // namespace normcheck
