#pragma once

#include "harness/run/job.h"

namespace normcheck {

// Fits `cases` to each kernel's declaration, puts the fitted ones in their place, and gives a job for each that any
// kernel is for. Those that come from the first `timed` are to be timed. With `edges`, cases at the limits of each
// domain are added. Both lists must outlive the jobs. Throws InputError.
std::vector<Job> plan_jobs(std::vector<Case>& cases, const std::vector<Backend>& backends, size_t timed, bool edges);

}  // namespace normcheck
