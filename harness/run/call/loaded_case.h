#pragma once

#include <functional>

#include "harness/judge/judge.h"
#include "harness/run/call/kernel_call.h"

namespace normcheck {

// Runs `code`, which is that of the request's kernel with this index, so that a crash or a hang can be put down to it.
using Watch = std::function<void(size_t kernel, const std::function<void()>& code)>;

// How kernels are run.
struct CallOptions {
  int threads;
  Watch watch;
  bool guards_inputs = false;  // so closely that a stray read ends the process
  bool compares = false;       // see Result::alarms
  std::string weighed;         // the output whose harm is wanted
  int judges = 1;              // threads
};

// One call of a kernel, and what it left.
struct CallRecord {
  const KernelInfo& kernel;
  KernelCall call;
  nc_status status = NC_OK;
  std::vector<std::string> modified;  // inputs that it changed, and does not declare
  bool wrote_beside_input = false;
  bool changed_mode = false;
};

// A case with its inputs in memory, on which kernels are run. The case must outlive it.
class LoadedCase {
 public:
  // With `whole`, the inputs are the rows of that one's from `first_row` on. It must outlive this one.
  LoadedCase(const Case& subject, CallOptions calling, const LoadedCase* whole = nullptr, int64_t first_row = 0);

  // Lays out a call, for the caller to make. The kernel must outlive this.
  CallRecord& add_call(const KernelInfo& kernel, bool may_be_in_place = true);
  // Lays one out and makes it. `index` is for the watch.
  const CallRecord& run(const KernelInfo& kernel, size_t index, bool may_be_in_place = true);
  void forget_last() { records_.pop_back(); }
  // For a call that gave outputs. It holds until the next run.
  [[nodiscard]] Answer answer_of(const CallRecord& record) const;
  // For each call, one for each output: first those that the kernel gave, in their order.
  [[nodiscard]] std::vector<std::vector<Result>> results() const;

  const Case& subject;

 private:
  void lay_inputs();

  CallOptions calling_;
  const LoadedCase* whole_;
  int64_t first_row_;
  Tensors tensors_;
  std::vector<Operand> inputs_;
  std::vector<std::unique_ptr<CallRecord>> records_;
};

// The results of a kernel that gave no outputs.
std::vector<Result> results_without_outputs(const Case& subject, const KernelInfo& kernel, Verdict verdict,
                                            const std::string& cause);

}  // namespace normcheck
