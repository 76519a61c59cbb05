#pragma once

#include <normcheck.h>

#include <deque>

#include "harness/run/call/mirror.h"
#include "harness/run/call/operand.h"
#include "harness/run/call/strided.h"
#include "harness/run/workers/messages.h"

namespace normcheck {

// What the Python package answers where the kernel's module cannot be imported.
inline constexpr auto kImportFailed = static_cast<nc_status>(NC_ERROR + 1);

// What the Python package finds behind a call. No other kernel knows of it.
struct PythonCall : nc_call {
  const char* config;  // the one to take; empty for each autotuner's first, and null to tune as usual
  // These are its answers.
  const char* configs_met;  // a line each. It holds until the call is released
  bool is_to_be_repeated;   // the kernel has only now imported Triton, whose autotuners have gone unseen
  bool has_lost_device;     // a device that only PyTorch knows can no longer be used
};

// A kernel with its arguments and its own outputs.
class KernelCall {
 public:
  KernelCall(const KernelInfo& info, const Case& test_case, const std::vector<Operand>& inputs, int threads,
             bool may_be_in_place = true);
  KernelCall(const KernelCall&) = delete;
  KernelCall& operator=(const KernelCall&) = delete;
  ~KernelCall() { release(); }

  // Before it is prepared. One of `configs_met`, or empty.
  void force(const std::string& config) { call_.config = (config_ = config).c_str(); }
  nc_status prepare();
  nc_status run() { return kernel_.run(&call_, state_); }
  nc_status finish();
  // Where the kernel finds a tensor; null if the call has none of that name.
  [[nodiscard]] const nc_tensor* tensor(const std::string& name) const { return nc_find_tensor(&call_, name.c_str()); }
  // The bytes from that tensor's first element to the end of its last.
  [[nodiscard]] size_t span_of(const std::string& name) const { return spans_[tensor(name) - tensors_.data()]; }
  // Waits for a device, and brings all tensors back to their operands. Throws DeviceError.
  void collect();
  // Puts the outputs back as they were before the first run.
  void reset_outputs();
  // Whether a second run gives what the first did: no output is added to, or is an input too.
  [[nodiscard]] bool is_idempotent() const;
  void release();

  // The reason that the kernel gave for its last answer.
  [[nodiscard]] std::string message() const { return part_of_message(0); }
  [[nodiscard]] std::string traceback() const { return part_of_message(1); }
  [[nodiscard]] std::string warning() const { return part_of_message(2); }
  // Of a call under the option `layout`: nothing was written between the elements or around them.
  [[nodiscard]] bool stayed_within_elements() const { return stayed_within_elements_; }
  [[nodiscard]] const std::string& config() const { return config_; }
  [[nodiscard]] bool is_to_be_repeated() const { return call_.is_to_be_repeated; }
  // Once it is released: those of the autotuners that it has gone through, as "AUTOTUNER: CONFIG".
  [[nodiscard]] const std::vector<std::string>& configs_met() const { return configs_met_; }
  [[nodiscard]] const std::vector<Operand>& outputs() const { return outputs_; }

 private:
  [[nodiscard]] std::string part_of_message(size_t index) const;
  void add_tensor(const Operand& operand, const Problem& problem);
  void add_option(const Option& option, const Problem& problem);

  nc_kernel kernel_;
  std::shared_ptr<Device> device_;
  bool keeps_rank_;
  Tensors output_tensors_;
  std::vector<Operand> outputs_;
  std::vector<std::pair<size_t, const Operand*>> in_place_;  // an output, and the input that starts out in it
  std::deque<StridedCopy> copies_;
  std::deque<Mirror> mirrors_;
  std::deque<Shape> shapes_;  // and strides
  std::vector<size_t> spans_;
  std::vector<nc_tensor> tensors_;
  std::vector<nc_option> options_;
  std::vector<const nc_tensor*> tensor_list_;
  std::vector<const nc_option*> option_list_;
  std::array<char, 8192> message_{};
  std::string config_;
  std::vector<std::string> configs_met_;
  PythonCall call_{};
  void* state_ = nullptr;
  bool prepared_ = false;
  bool stayed_within_elements_ = true;
};

}  // namespace normcheck
