#pragma once

#include "harness/run/workers/messages.h"

namespace normcheck {

// A case and the kernels to run on it.
struct Job {
  // What a worker needs for it, apart from what the kernels take for themselves.
  [[nodiscard]] double bytes() const;

  const Case* test_case;
  std::vector<const KernelInfo*> kernels;
  std::vector<std::string> skip_reasons;  // for each kernel, why it is not given the case; empty if it is
  bool timed = false;
};

// Throws InputError if the job takes more than `memory`.
void require_room(const Job& job, double bytes, double memory);

}  // namespace normcheck
