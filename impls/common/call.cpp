#include "common/call.h"

namespace impls {

Type type_named(std::string_view name) {
  const auto* found = std::find(kTypeNames.begin(), kTypeNames.end(), name);
  if (found == kTypeNames.end()) throw Unsupported("no kernel for " + std::string(name));
  return static_cast<Type>(found - kTypeNames.begin());
}

float View::get(int64_t row, int64_t col) const {
  if (type == Type::e2m1x2) return widen<Type::e2m1>(*static_cast<uint8_t*>(at(row, col / 2)) >> (col % 2 * 4) & 15);
  const void* element = at(row, col);
  if (type == Type::f64) return narrow_to_odd(*static_cast<const double*>(element));
  if (type == Type::e8m0) return std::ldexp(1.0F, *static_cast<const uint8_t*>(element) - 127);
  return with_type(type, [&](auto kType) { return widen<kType()>(*static_cast<const Raw<kType()>*>(element)); });
}

void View::set(int64_t row, int64_t col, float value, Narrowing how) const {
  void* element = at(row, type == Type::e2m1x2 ? col / 2 : col);
  if (type == Type::e2m1x2) {
    auto& pair = *static_cast<uint8_t*>(element);
    pair = (pair & 0xF0 >> (col % 2 * 4)) | narrow<Type::e2m1>(value) << (col % 2 * 4);
  } else if (type == Type::e8m0) {
    *static_cast<uint8_t*>(element) = std::bit_cast<uint32_t>(value) >> 23;
  } else {
    with_type(type, [&](auto kType) { *static_cast<Raw<kType()>*>(element) = narrow<kType()>(value, how); });
  }
}

Call::Call(const nc_call& call)
    : rows(call.rows),
      cols(call.cols),
      shape(call.shape, call.rank),
      id(call.id),
      threads(call.threads),
      stream(call.stream),
      dtype(type_named(call.dtype)),
      call_(&call) {
  for (const nc_tensor* const* next = call.tensors; *next != nullptr; ++next) {
    const nc_tensor& tensor = **next;
    tensors_[tensor.name] = {tensor.data, type_named(tensor.dtype), tensor.rows, tensor.cols, tensor.stride};
  }
}

View Call::operator[](const std::string& tensor) const {
  const auto found = tensors_.find(tensor);
  return found == tensors_.end() ? View() : found->second;
}

Call Call::with(const std::string& tensor, const View& view) const {
  Call changed = *this;
  changed.tensors_[tensor] = view;
  return changed;
}

double Call::number(const char* option) const {
  const nc_option* found = nc_find_option(call_, option);
  return found == nullptr ? 0 : found->number;
}

std::string_view Call::text(const char* option) const {
  const nc_option* found = nc_find_option(call_, option);
  return found == nullptr ? "" : found->text;
}

Type Call::type(const char* option) const {
  const std::string_view name = text(option);
  return name.empty() || name == "same" ? dtype : type_named(name);
}

bool Call::centred() const {
  return (text("norm").empty() ? call_->op : text("norm")).find("layer_norm") != std::string_view::npos;
}

int64_t target_class(const View& targets, int64_t row, int64_t classes, int64_t ignore_index) {
  const int64_t target = *targets.row<int64_t>(row);
  if (target == ignore_index) return -1;
  if (target < 0 || target >= classes) {
    throw std::out_of_range("target[" + std::to_string(row) + "] is " + std::to_string(target) +
                            ", but the classes are 0 to " + std::to_string(classes - 1));
  }
  return target;
}

}  // namespace impls
