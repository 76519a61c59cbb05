// The C header's call, as our C++ back ends see it.
#pragma once

#include <normcheck.h>

#include <map>
#include <span>
#include <stdexcept>
#include <string>

#include "common/types.h"

namespace impls {

class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

Type type_named(std::string_view name);

struct View {
  explicit operator bool() const { return data != nullptr; }

  template <class T = void>
  [[nodiscard]] T* row(int64_t index) const {
    return static_cast<T*>(at(index, 0));
  }
  [[nodiscard]] void* at(int64_t row, int64_t col) const {
    return static_cast<char*>(data) + (row * stride + col) * static_cast<int64_t>(bytes_of(type));
  }

  // One element at a time, whatever the type. Too slow for more than scales and the like. Here alone `col` counts
  // the values of a packed row, and not its bytes.
  [[nodiscard]] float get(int64_t row = 0, int64_t col = 0) const;
  void set(int64_t row, int64_t col, float value, Narrowing how = {}) const;

  void* data = nullptr;
  Type type = Type::f32;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t stride = 0;
};

class Call {
 public:
  explicit Call(const nc_call& call);

  // An empty view if there is no such tensor.
  View operator[](const std::string& tensor) const;
  // This call with a tensor replaced or added, for a kernel that is built from others.
  [[nodiscard]] Call with(const std::string& tensor, const View& view) const;

  // 0 and "" for an option that the operator lacks.
  [[nodiscard]] double number(const char* option) const;
  [[nodiscard]] std::string_view text(const char* option) const;
  [[nodiscard]] bool flag(const char* option) const { return number(option) != 0; }
  // The type that an option names; the call's own if it says "same".
  [[nodiscard]] Type type(const char* option) const;
  // LayerNorm, not RMSNorm.
  [[nodiscard]] bool centred() const;

  template <class T>
  [[nodiscard]] const T& context() const {
    return *static_cast<const T*>(call_->context);
  }

  int64_t rows;
  int64_t cols;
  std::span<const int64_t> shape;  // before it was flattened to rows and cols
  const char* id;
  int threads;
  void* stream;
  Type dtype;

 private:
  const nc_call* call_;
  std::map<std::string, View> tensors_;
};

// The class that a row of the loss aims at, or -1 if it is ignored. Throws if it is out of range.
int64_t target_class(const View& targets, int64_t row, int64_t classes, int64_t ignore_index);

}  // namespace impls
