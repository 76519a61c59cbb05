#pragma once

#include "harness/run/workers/scheduler.h"
#include "harness/run/workers/worker_process.h"

namespace normcheck {

// Runs a kernel that has failed on further cases. What it learns changes no verdict, so an error only leaves it unsaid.
class Prober {
 public:
  explicit Prober(const Limits& limits) : limits_(limits) {}

  // See find_advice, fitting_explanations and observe.
  DeclarationText advise(const KernelInfo& kernel, const Cases& cases, std::vector<std::string> unjudged);
  Explained explain(const KernelInfo& kernel, std::string_view output, const Cases& cases, const Cases& controls = {});
  Observations observe(const KernelInfo& kernel, const Case& subject);
  // Their subject is not set. None if the kernel may not be given the case.
  std::vector<Result> judge(const KernelInfo& kernel, const Case& subject);

 private:
  Outcome ask(Request request, const KernelInfo& kernel, const Cases& cases);

  Limits limits_;
  WorkerProcess worker_;
};

}  // namespace normcheck
