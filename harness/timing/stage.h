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
  std::vector<double> time(bool cold);

 private:
  Case case_;
  Tensors tensors_;
  std::vector<Operand> inputs_;
  std::deque<KernelCall> calls_;
  std::vector<bool> working_;
  PlainCopy copy_;
  Watch watch_;
};

}  // namespace normcheck
