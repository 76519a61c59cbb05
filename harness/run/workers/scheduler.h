#pragma once

#include <functional>
#include <set>

#include "harness/run/job.h"
#include "harness/run/workers/limits.h"

namespace normcheck {

using OnProgress = std::function<void(size_t done, size_t total)>;

// Each call has all results of some kernels on one case.
using OnResults = std::function<void(const std::vector<Result>&)>;

struct Judged {
  std::vector<Result> results;
  int64_t certified_rows = 0;
  double reference_share = 0;     // the largest; see certify_row
  std::set<std::string> leaking;  // kernels
};

// Has workers run and judge the jobs. After an interrupt it returns what is done. Throws InputError, before anything
// runs, for a case that is too large.
Judged judge_jobs(const std::vector<Job>& jobs, const Limits& limits, const OnProgress& on_progress,
                  const OnResults& on_results = {});

// Jobs that depend on the results before them.
class JobSource {
 public:
  virtual ~JobSource() = default;
  // None ends the run. Their cases hold until `take` has had their results.
  virtual std::vector<Job> next() = 0;
  virtual void take(std::vector<Result> results) = 0;
  // Jobs that have not begun are then dropped.
  [[nodiscard]] virtual bool is_over() const = 0;
};

// The same workers serve all its jobs. What comes back has no results.
Judged judge_jobs(JobSource& source, const Limits& limits);

}  // namespace normcheck
