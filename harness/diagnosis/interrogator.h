#pragma once

#include "harness/run/scheduler.h"
#include "harness/run/worker_process.h"

namespace normcheck {

// Runs a kernel that has failed on further cases. What it learns changes no verdict, so a mishap only leaves it unsaid.
class Interrogator {
 public:
  explicit Interrogator(const Limits& limits) : limits_(limits) {}

  // See Request.
  Explained explain(const KernelInfo& kernel, const std::vector<const Case*>& cases, std::string_view output,
                    std::vector<std::string> unjudged = {});
  Observations observe(const KernelInfo& kernel, const Case& subject);
  // Their subject is not set. None if the kernel may not be given the case.
  std::vector<Result> judge(const KernelInfo& kernel, const Case& subject);

 private:
  Outcome ask(Request request, const KernelInfo& kernel, const std::vector<const Case*>& cases);

  Limits limits_;
  WorkerProcess worker_;
};

}  // namespace normcheck
