#pragma once

#include <deque>

#include "harness/timing/copy.h"
#include "harness/worker/kernel_call.h"
#include "harness/worker/trial.h"

namespace normcheck {

// In a worker: some kernels prepared on one case, and the copy that they are measured against.
class Stage {
 public:
  Stage(Case subject, const std::vector<KernelInfo>& kernels, int threads, Watch watch);

  // One round: nanoseconds for each kernel and then for the copy. NaN for a kernel that did not answer NC_OK.
  Reply time(bool cold);

 private:
  // What puts back the inputs that the kernel overwrites; empty if there are none.
  [[nodiscard]] std::function<void()> restorer(const KernelInfo& kernel, const KernelCall& call) const;
  double measure_kernel(size_t kernel, bool cold);
  double measure(const std::function<bool()>& code, bool cold);

  Device* device_;  // of all the kernels; null for the CPU
  Case case_;
  Tensors tensors_;
  std::vector<Operand> inputs_;
  std::deque<KernelCall> calls_;
  std::vector<bool> working_;
  std::vector<std::function<void()>> restores_;
  std::function<void()> copy_;
  Watch watch_;
};

}  // namespace normcheck
