#pragma once

#include <mutex>

#include "harness/run/workers/scheduler.h"
#include "harness/run/workers/worker_process.h"

namespace normcheck {

// Runs a kernel on further cases, to learn more of a result. An error only leaves that unsaid.
class Prober {
 public:
  // It gives up `turn` while it waits for its worker.
  explicit Prober(const Limits& limits, std::unique_lock<std::mutex>* turn = nullptr) : limits_(limits), turn_(turn) {}

  // See find_advice, fitting_causes, cases_covered and observe.
  Advice advise(const KernelInfo& kernel, const Cases& cases, const Cases& further, std::vector<std::string> unjudged);
  Explained explain(const KernelInfo& kernel, std::string_view output, const Cases& cases, const Cases& controls = {});
  std::vector<uint8_t> covered_by(const std::string& cause, const KernelInfo& kernel, std::string_view output,
                                  const Cases& cases);
  Observations observe(const KernelInfo& kernel, const Case& test_case);
  // Their case is not set. None if the kernel may not be given the case. That of `weighed` has its harm.
  std::vector<Result> judge(const KernelInfo& kernel, const Case& test_case, std::string_view weighed = "");

 private:
  Outcome ask(Request request, const KernelInfo& kernel, const Cases& cases);

  Limits limits_;
  std::unique_lock<std::mutex>* turn_;
  WorkerProcess worker_;
};

// The kernel that gave the result.
const KernelInfo& kernel_of(const Result& result, const std::vector<Backend>& backends);

}  // namespace normcheck
