#include "harness/worker/kernel_call.h"

#include "harness/worker/library.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

template <class T>
std::vector<const T*> null_ended_list(const std::vector<T>& items) {
  std::vector<const T*> list(items.size() + 1);
  for (size_t i = 0; i < items.size(); ++i) list[i] = &items[i];
  return list;
}

}  // namespace

KernelCall::KernelCall(const KernelInfo& info, const Case& subject, const std::vector<Operand>& inputs, int threads,
                       bool may_be_in_place)
    : kernel_(load_kernel(info)),
      device_(device_for(info.device)),
      output_tensors_(info.declared.outputs(subject.problem())) {
  const Problem& problem = subject.problem();
  for (const Operand& input : inputs) add_tensor(input);
  std::optional<std::pair<size_t, size_t>> aliased;  // an input, and the output in its place
  for (const Tensor& tensor : output_tensors_) {
    const bool accumulated = !tensor.coding && lists(info.declared.accumulates, tensor.name);
    Operand& output = outputs_.emplace_back(tensor, problem, accumulated);
    for (size_t i = 0; i < inputs.size() && may_be_in_place && problem.sets("in_place") && !accumulated; ++i) {
      if (inputs[i].stored().name != tensor.over || inputs[i].stored().tensor->format != tensor.format) continue;
      output.copy_rows(inputs[i].stored());
      aliased = {i, tensors_.size()};
    }
    add_tensor(output);
  }
  if (aliased) tensors_[aliased->first].data = tensors_[aliased->second].data;
  for (const Option& option : problem.op().options) {
    if (option.told_to_kernels) add_option(option, problem);
  }
  tensor_list_ = null_ended_list(tensors_);
  option_list_ = null_ended_list(options_);
  call_ = {.size = sizeof(nc_call),
           .op = problem.op().name.c_str(),
           .dtype = problem.dtype().name.data(),
           .rows = problem.rows(),
           .cols = problem.cols(),
           .shape = problem.shape().data(),
           .rank = static_cast<int32_t>(problem.shape().size()),
           .threads = threads,
           .tensors = tensor_list_.data(),
           .options = option_list_.data(),
           .stream = device_ == nullptr ? nullptr : device_->stream(),
           .context = kernel_.context,
           .message = message_.data(),
           .message_size = message_.size(),
           .id = subject.id().c_str()};
}

// The views used here and above are all of whole strings, so they end in a null.
void KernelCall::add_tensor(const Operand& operand) {
  const Stored& stored = operand.stored();
  std::byte* data = device_ == nullptr ? stored.data : mirrors_.emplace_back(*device_, operand.buffer()).data();
  const Tensor& tensor = *stored.tensor;
  tensors_.push_back({sizeof(nc_tensor), tensor.name.c_str(), tensor.format->name.data(), data, tensor.rows,
                      tensor.cols, stored.stride, tensor.rank, tensor.is_output ? 1 : 0});
}

void KernelCall::add_option(const Option& option, const Problem& problem) {
  const bool numeric = option.kind == Option::Kind::number || option.kind == Option::Kind::integer;
  const double number = numeric ? problem.number(option.name) : static_cast<double>(problem.flag(option.name));
  const std::string_view text =
      option.kind == Option::Kind::type ? problem.type(option.name).name : problem.text(option.name);
  options_.push_back({sizeof(nc_option), option.name.c_str(), text.data(), number});
}

nc_status KernelCall::prepare() {
  if (device_ != nullptr) device_->finish();  // the tensors have arrived, whatever stream the kernel uses
  const nc_status status = kernel_.prepare == nullptr ? NC_OK : kernel_.prepare(&call_, &state_);
  prepared_ = status == NC_OK;
  return status;
}

void KernelCall::collect() {
  if (device_ == nullptr) return;
  device_->finish();
  for (const Mirror& mirror : mirrors_) mirror.copy_back();
  device_->finish();
}

void KernelCall::release() {
  if (prepared_ && kernel_.release != nullptr) kernel_.release(state_);
  prepared_ = false;
  mirrors_.clear();
}

}  // namespace normcheck
