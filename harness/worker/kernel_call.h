#pragma once

#include <normcheck.h>

#include <deque>

#include "harness/worker/messages.h"
#include "harness/worker/mirror.h"
#include "harness/worker/operand.h"

namespace normcheck {

// A kernel with its arguments and its own outputs.
class KernelCall {
 public:
  KernelCall(const KernelInfo& info, const Case& subject, const std::vector<Operand>& inputs, int threads,
             bool may_be_in_place = true);
  KernelCall(const KernelCall&) = delete;
  KernelCall& operator=(const KernelCall&) = delete;
  ~KernelCall() { release(); }

  nc_status prepare();
  nc_status run() { return kernel_.run(&call_, state_); }
  nc_status finish() { return kernel_.finish == nullptr ? NC_OK : kernel_.finish(&call_, state_); }
  // Where the kernel finds a tensor; null if the call has none of that name.
  [[nodiscard]] const nc_tensor* tensor(const std::string& name) const { return nc_find_tensor(&call_, name.c_str()); }
  // Waits for a device, and brings all tensors back from it. Throws DeviceError.
  void collect();
  void release();

  // The reason that the kernel gave for its last answer.
  [[nodiscard]] std::string message() const { return {message_.data(), strnlen(message_.data(), message_.size())}; }
  [[nodiscard]] Device* device() const { return device_; }
  [[nodiscard]] const std::vector<Operand>& outputs() const { return outputs_; }

 private:
  void add_tensor(const Operand& operand);
  void add_option(const Option& option, const Problem& problem);

  nc_kernel kernel_;
  Device* device_;
  Tensors output_tensors_;
  std::vector<Operand> outputs_;
  std::deque<Mirror> mirrors_;
  std::vector<nc_tensor> tensors_;
  std::vector<nc_option> options_;
  std::vector<const nc_tensor*> tensor_list_;
  std::vector<const nc_option*> option_list_;
  std::array<char, 1024> message_{};
  nc_call call_{};
  void* state_ = nullptr;
  bool prepared_ = false;
};

}  // namespace normcheck
