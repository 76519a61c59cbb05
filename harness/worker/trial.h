#pragma once

#include <functional>

#include "harness/judge/judge.h"
#include "harness/worker/kernel_call.h"

namespace normcheck {

// Runs `code`, which is that of the request's kernel with this index, so that a crash or a hang can be put down to it.
using Watch = std::function<void(size_t kernel, const std::function<void()>& code)>;

// One call of a kernel, and what it left.
struct Attempt {
  const KernelInfo& kernel;
  KernelCall call;
  nc_status status = NC_OK;
  std::vector<std::string> modified;  // inputs that it changed, and does not declare
  bool wrote_beside_input = false;
};

// A case with its inputs in memory, on which kernels are run. The case must outlive it.
class Trial {
 public:
  Trial(const Case& subject, int threads, Watch watch);

  // The kernel must outlive the trial. `index` is for the watch.
  const Attempt& run(const KernelInfo& kernel, size_t index);
  // For an attempt that gave outputs. It holds until the next run.
  [[nodiscard]] Answer answer_of(const Attempt& attempt) const;
  // They come attempt by attempt, one for each output.
  [[nodiscard]] std::vector<Result> results() const;

  const Case& subject;

 private:
  int threads_;
  Watch watch_;
  Tensors tensors_;
  std::vector<Operand> inputs_;
  std::vector<std::string> digests_;
  std::vector<std::unique_ptr<Attempt>> attempts_;
};

// Runs each kernel on the case and judges it.
std::vector<Result> run_trial(const Case& subject, const std::vector<KernelInfo>& kernels, int threads,
                              const Watch& watch);

// The results of a kernel that gave no outputs.
std::vector<Result> results_without_outputs(const Case& subject, const KernelInfo& kernel, Verdict verdict,
                                            const std::string& cause);

}  // namespace normcheck
