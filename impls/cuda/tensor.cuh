// A tensor as a kernel sees it.
#pragma once

#include "common/call.h"
#include "cuda/platform.h"

namespace impls::cuda {

struct Tensor {
  Tensor() = default;
  explicit Tensor(const View& view)
      : data(static_cast<char*>(view.data)), bytes(static_cast<int>(bytes_of(view.type))), type(view.type) {
    if (is_fp4(type)) throw Unsupported("no kernel for fp4");
    pitch = view.stride * bytes;
    const size_t alignment = bytes == 1 ? 8 : 16;
    aligned = reinterpret_cast<uintptr_t>(data) % alignment == 0 && (view.rows <= 1 || pitch % alignment == 0);
  }

  __host__ __device__ explicit operator bool() const { return data != nullptr; }
  template <class T>
  [[nodiscard]] __device__ T* at(int64_t row, int64_t col = 0) const {
    return reinterpret_cast<T*>(data + row * pitch + col * bytes);
  }

  // Makes it aligned and of this type, and says whether that was so. The host asks this of a copy, to choose a kernel.
  // That kernel does it again, and the compiler then drops the code for every other case. One of the 8-bit types
  // stands for them all.
  __host__ __device__ bool assume(Type known) {
    const bool was_so = data == nullptr || (aligned && (type == known || (bytes == 1 && bytes_of(known) == 1)));
    aligned = true;
    bytes = static_cast<int>(bytes_of(known));
    if (bytes > 1) type = known;
    return was_so;
  }

  char* data = nullptr;
  int64_t pitch = 0;
  int bytes = 4;
  Type type = Type::f32;
  bool aligned = false;
};

// Unlike &&, it has every assumption made.
template <class... Answers>
__host__ __device__ bool all(Answers... answers) {
  return (answers && ...);
}

}  // namespace impls::cuda
