// The one place where the source for a GPU and the source for the emulator differ.
#pragma once

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime.h>

namespace impls::cuda {
static __device__ __forceinline__ void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}
}  // namespace impls::cuda
#else
#include "cuda/emulated/shim.h"
#endif

// For the steps of a kernel.
#define STEP static __device__ __forceinline__
