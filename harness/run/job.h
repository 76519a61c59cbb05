#pragma once

#include "harness/cases/case.h"
#include "harness/worker/messages.h"

namespace normcheck {

// A case and the kernels to run on it.
struct Job {
  // What a worker needs for it, apart from what the kernels take for themselves.
  [[nodiscard]] double bytes() const;

  const Case* subject;
  std::vector<const KernelInfo*> kernels;
};

// One for each case that any kernel is for. Both arguments must outlive the jobs.
std::vector<Job> plan_jobs(const std::vector<Case>& cases, const std::vector<Backend>& backends);

// Throws InputError if the job takes more than `memory`.
void require_room(const Job& job, double bytes, double memory);

}  // namespace normcheck
