#pragma once

#include "harness/run/call/loaded_case.h"
#include "harness/run/timing/copy.h"

namespace normcheck {

// In a worker: some kernels prepared on one case, and the copy that they are measured against.
class TimedCase {
 public:
  TimedCase(Case test_case, std::vector<KernelInfo> kernels, const CallOptions& calling);

  // One round: a lap for each of the request's kernels and then for the copy. NaN for a kernel that did not
  // answer NC_OK. If the request asks for it, the reply also judges what the last calls wrote.
  Reply time(const Request& request);

 private:
  // What puts back the inputs that the kernel overwrites; empty if there are none.
  [[nodiscard]] std::function<void()> restorer(const CallRecord& record) const;
  Lap measure_kernel(size_t kernel, bool cold);
  Lap measure(const std::function<bool()>& code, bool cold);
  // Returns whether the outputs have other bits than these.
  bool collect_outputs(size_t kernel, const std::vector<std::string>& digests);

  std::shared_ptr<Device> device_;  // of all the kernels; null for the CPU
  Case case_;
  std::vector<KernelInfo> kernels_;
  LoadedCase loaded_;
  std::vector<CallRecord*> records_;
  std::vector<std::function<void()>> restores_;
  std::function<void()> copy_;
  Watch watch_;
  bool has_threads_;
  std::string note_;  // on the figure that is being taken
};

}  // namespace normcheck
