#pragma once

#include <functional>

#include "harness/judge/judge.h"
#include "harness/run/call/kernel_call.h"

namespace normcheck {

// A stay in the code of the request's kernel with this index.
struct Visit {
  size_t kernel;
  const Case& test_case;
  std::string config;
};

// Runs `code`, so that a crash or a hang can be put down to the visit.
using Watch = std::function<void(const Visit&, const std::function<void()>& code)>;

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
  std::string configs;  // see Result
};

// A case with its inputs in memory, on which kernels are run. The case must outlive it.
class LoadedCase {
 public:
  // With `whole`, the inputs are the rows of that one's from `first_row` on. It must outlive this one.
  LoadedCase(const Case& test_case, CallOptions calling, const LoadedCase* whole = nullptr, int64_t first_row = 0);

  // Lays out a call, for the caller to make. The kernel must outlive this.
  CallRecord& add_call(const KernelInfo& kernel, bool may_be_in_place = true);
  // Lays one out and makes it. `index` is for the watch. A kernel that tunes itself is called with each of its configs,
  // and the worst call stands for all.
  const CallRecord& run(const KernelInfo& kernel, size_t index);
  // With that config alone; see KernelCall::force.
  CallRecord& run_with(const KernelInfo& kernel, size_t index, const std::string& config, bool may_be_in_place = true);
  void forget_last() { records_.pop_back(); }
  // For a call that gave outputs. It holds until the next run.
  [[nodiscard]] Answer answer_of(const CallRecord& record) const;
  // For each call, one for each output: first those that the kernel gave, in their order.
  [[nodiscard]] std::vector<std::vector<Result>> results() const;

  const Case& test_case;

 private:
  void lay_inputs();
  [[nodiscard]] std::vector<std::vector<Result>> results_of(std::span<const std::unique_ptr<CallRecord>> records) const;

  CallOptions calling_;
  const LoadedCase* whole_;
  int64_t first_row_;
  Tensors tensors_;
  std::vector<Operand> inputs_;
  std::vector<std::unique_ptr<CallRecord>> records_;
};

// The results of a kernel that gave no outputs.
std::vector<Result> results_without_outputs(const Case& test_case, const KernelInfo& kernel, Verdict verdict,
                                            const std::string& cause);

}  // namespace normcheck
