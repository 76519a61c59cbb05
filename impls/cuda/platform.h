// The one place where the source for a GPU and the source for the emulator differ.
#pragma once

#include <cstdint>

// For the steps of a kernel.
#define STEP static __device__ __forceinline__

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>

namespace impls::cuda {

// The threads of blockDim.x together start these bytes on their way to L2.
STEP void prefetch_bytes(const char* begin, int64_t size) {
#if __CUDA_ARCH__ >= 900
  if (threadIdx.x != 0) return;
  const uintptr_t first = (reinterpret_cast<uintptr_t>(begin) + 15) / 16 * 16;
  const uintptr_t end = reinterpret_cast<uintptr_t>(begin + size) / 16 * 16;
  if (first < end)
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"(first), "r"(uint32_t(end - first)));
#else
  constexpr int kSector = 32;
#pragma unroll 1
  for (int64_t i = threadIdx.x * kSector; i < size; i += blockDim.x * kSector) {
    asm volatile("prefetch.global.L2 [%0];" : : "l"(begin + i));
  }
#endif
}

}  // namespace impls::cuda
#else
#include "cuda/emulated/shim.h"
#endif
