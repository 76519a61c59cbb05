// CUDA's runtime, with exceptions and ownership.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <stdexcept>

namespace impls::cuda {

inline void check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

struct Free {
  void operator()(void* memory) const { cudaFree(memory); }
};

template <class T>
using DeviceArray = std::unique_ptr<T, Free>;

template <class T>
DeviceArray<T> allocate(int64_t count) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, (count + 1) * sizeof(T)));
  return DeviceArray<T>(static_cast<T*>(memory));
}

}  // namespace impls::cuda
