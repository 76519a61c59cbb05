#pragma once

#include <functional>

#include "harness/run/job.h"

namespace normcheck {

struct Limits {
  int jobs = 1;
  int threads = 1;      // of each kernel
  double timeout = 60;  // in seconds, for each call of a kernel
  double memory = 0;    // in bytes, for all workers together
  int gpus = 0;
  bool compares = false;  // results also say what the usual checks make of them
};

using OnProgress = std::function<void(size_t done, size_t total)>;

// Each call has all results of some kernels on one case.
using OnResults = std::function<void(const std::vector<Result>&)>;

struct Judged {
  std::vector<Result> results;
  int64_t certified_rows = 0;
  double reference_share = 0;  // the largest; see certify_row
};

// Has workers run and judge the jobs. After an interrupt it returns what is done. Throws InputError, before anything
// runs, for a case that is too large.
Judged judge_jobs(const std::vector<Job>& jobs, const Limits& limits, const OnProgress& on_progress,
                  const OnResults& on_results = {});

}  // namespace normcheck
