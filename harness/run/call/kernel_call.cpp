#include "harness/run/call/kernel_call.h"

#include "harness/run/call/library.h"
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

KernelCall::KernelCall(const KernelInfo& info, const Case& test_case, const std::vector<Operand>& inputs, int threads,
                       bool may_be_in_place)
    : kernel_(load_kernel(info)),
      device_(device_for(info.device)),
      keeps_rank_(info.declared.keeps_rank(test_case.problem().op()) || test_case.problem().sets("layout") ||
                  test_case.problem().sets("view")),
      output_tensors_(info.declared.outputs(test_case.problem())) {
  const Problem& problem = test_case.problem();
  for (const Operand& input : inputs) add_tensor(input, problem);
  outputs_.reserve(output_tensors_.size());
  for (const Tensor& tensor : output_tensors_) {
    const bool accumulated = !tensor.coding && contains(info.declared.accumulates, tensor.name);
    Operand& output = outputs_.emplace_back(tensor, problem, accumulated);
    const auto input = std::ranges::find_if(inputs, [&](const Operand& one) {
      return one.stored().name == tensor.over && one.stored().tensor->format == tensor.format;
    });
    const bool is_in_place = may_be_in_place && problem.sets("in_place") && !accumulated && input != inputs.end();
    if (is_in_place) output.copy_rows(in_place_.emplace_back(outputs_.size() - 1, &*input).second->stored());
    add_tensor(output, problem);
    if (is_in_place) tensors_[input - inputs.begin()].data = tensors_.back().data;
  }
  for (const Option& option : problem.op().options) {
    if (option.told_to_kernels) add_option(option, problem);
  }
  tensor_list_ = null_ended_list(tensors_);
  option_list_ = null_ended_list(options_);
  static_cast<nc_call&>(call_) = {.size = sizeof(nc_call),
                                  .op = kernel_.op,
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
                                  .id = test_case.id().c_str()};
}

// The views used here and above are all of whole strings, so they end in a null.
void KernelCall::add_tensor(const Operand& operand, const Problem& problem) {
  const Stored& stored = operand.stored();
  const Tensor& tensor = *stored.tensor;
  const bool is_strided = problem.sets("layout") && tensor.extent == Tensor::Extent::matrix;
  const Buffer& buffer =
      is_strided ? copies_.emplace_back(stored, problem, operand.buffer().filler()).buffer() : operand.buffer();
  const Shape& shape = shapes_.emplace_back(keeps_rank_ ? tensor.shape : tensor.flat_shape());
  const Shape flat_strides = tensor.rank == 2 ? Shape{stored.stride, 1} : Shape(tensor.rank, 1);
  const Shape& strides = shapes_.emplace_back(is_strided    ? copies_.back().strides()
                                              : keeps_rank_ ? tensor.strides(stored.stride)
                                                            : flat_strides);
  std::byte* data = device_ == nullptr ? buffer.data() : mirrors_.emplace_back(*device_, buffer).data();
  spans_.push_back(buffer.span());
  tensors_.push_back({sizeof(nc_tensor), tensor.name.c_str(), tensor.format->name.data(), data, tensor.rows,
                      tensor.cols, is_strided ? 0 : stored.stride, tensor.rank, tensor.is_output ? 1 : 0,
                      static_cast<int32_t>(shape.size()), shape.data(), strides.data()});
}

// Form feeds part the reason, a traceback and a warning.
std::string KernelCall::part_of_message(size_t index) const {
  std::string_view text(message_.data(), strnlen(message_.data(), message_.size()));
  for (size_t i = 0; i < index; ++i) {
    const size_t end = text.find('\f');
    if (end == std::string_view::npos) return "";
    text.remove_prefix(end + 1);
  }
  text = text.substr(0, text.find('\f'));
  return valid_utf8(index == 0 ? text.substr(0, 1023) : text);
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
  if (device_ != nullptr) device_->finish();
  return status;
}

nc_status KernelCall::finish() {
  if (device_ != nullptr) device_->finish();
  return kernel_.finish == nullptr ? NC_OK : kernel_.finish(&call_, state_);
}

void KernelCall::collect() {
  if (call_.has_lost_device) throw DeviceError(message());
  if (device_ != nullptr) device_->finish();
  for (const Mirror& mirror : mirrors_) mirror.copy_back();
  if (device_ != nullptr) device_->finish();
  for (const StridedCopy& copy : copies_) stayed_within_elements_ &= copy.gather();
}

void KernelCall::reset_outputs() {
  for (Operand& output : outputs_) output.reset();
  for (const auto& [output, input] : in_place_) outputs_[output].copy_rows(input->stored());
  for (const StridedCopy& copy : copies_) copy.scatter();
  for (const Mirror& mirror : mirrors_) mirror.copy_there();
  if (device_ != nullptr) device_->finish();
}

bool KernelCall::is_idempotent() const {
  return in_place_.empty() &&
         std::ranges::none_of(outputs_, [](const Operand& one) { return one.stored().accumulated; });
}

void KernelCall::release() {
  if (call_.configs_met != nullptr) configs_met_ = split(std::exchange(call_.configs_met, nullptr), '\n');
  if (prepared_ && kernel_.release != nullptr) kernel_.release(state_);
  prepared_ = false;
  mirrors_.clear();
}

}  // namespace normcheck
