#pragma once

#include "harness/run/timing/rounds.h"
#include "harness/run/workers/scheduler.h"

namespace normcheck {

// One kernel on one case, with a warm or a cold cache.
struct Timing {
  const Case* test_case;
  std::string impl;
  bool cold;
  Figures figures;
  Verdict verdict = Verdict::unsupported;  // the worst among the outputs that it gave; see copy_verdicts
};

// The memory that timing takes beyond judging.
double timing_bytes(const Job& job);

// Times the kernels of jobs that have been judged. One that crashes, hangs or is wrong only now has that put in its
// results. Loose figures then get further passes, for `tighten` seconds or else half the time so far.
std::vector<Timing> time_jobs(const std::vector<Job>& jobs, const Limits& limits, std::vector<Result>& results,
                              std::optional<double> tighten, const OnProgress& on_progress);

// Brings the timings' verdicts up to date with the results.
void copy_verdicts(const std::vector<Result>& results, std::vector<Timing>& timings);

}  // namespace normcheck
