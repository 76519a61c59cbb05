#pragma once

#include <functional>

#include "harness/judge/judge.h"
#include "harness/worker/kernel_call.h"

namespace normcheck {

// Runs `code`, which is that of the request's kernel with this index, so that a crash or a hang can be put down to it.
using Watch = std::function<void(size_t kernel, const std::function<void()>& code)>;

// How kernels are run.
struct Rig {
  int threads;
  Watch watch;
  bool guards_inputs = false;  // so closely that a stray read ends the process
  bool compares = false;       // see Result::alarms
};

// One call of a kernel, and what it left.
struct Attempt {
  const KernelInfo& kernel;
  KernelCall call;
  nc_status status = NC_OK;
  std::vector<std::string> modified;  // inputs that it changed, and does not declare
  bool wrote_beside_input = false;
  bool changed_mode = false;
};

// A case with its inputs in memory, on which kernels are run. The case must outlive it.
class Trial {
 public:
  // With `whole`, the inputs are the last rows of that trial's, which must outlive this one.
  Trial(const Case& subject, Rig rig, const Trial* whole = nullptr);

  // The kernel must outlive the trial. `index` is for the watch.
  const Attempt& run(const KernelInfo& kernel, size_t index, bool may_be_in_place = true);
  void forget_last() { attempts_.pop_back(); }
  // For an attempt that gave outputs. It holds until the next run.
  [[nodiscard]] Answer answer_of(const Attempt& attempt) const;
  // For each attempt, one for each output: first those that the kernel gave, in their order.
  [[nodiscard]] std::vector<std::vector<Result>> results() const;

  const Case& subject;

 private:
  void lay_inputs();

  Rig rig_;
  const Trial* whole_;
  Tensors tensors_;
  std::vector<Operand> inputs_;
  std::vector<std::unique_ptr<Attempt>> attempts_;
};

// The results of a kernel that gave no outputs.
std::vector<Result> results_without_outputs(const Case& subject, const KernelInfo& kernel, Verdict verdict,
                                            const std::string& cause);

}  // namespace normcheck
