// As much of CUDA as our kernels use, for the host. Threads are fibers. It checks a kernel's logic, its barriers and
// its shuffles; it says nothing about a GPU's own rounding or speed.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <cuda_runtime_api.h>

#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>

// NOLINTBEGIN(bugprone-reserved-identifier): these are CUDA's names
#undef __shared__
#undef __launch_bounds__
#undef __forceinline__
#define __shared__
#define __launch_bounds__(...)
#define __forceinline__ inline

namespace impls::cuda {

extern uint3 threadIdx;
extern uint3 blockIdx;
extern dim3 blockDim;
extern dim3 gridDim;

void __syncthreads();
float __shfl_xor_sync(unsigned mask, float value, int distance);
void __trap();

inline float __uint_as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline uint32_t __float_as_uint(float value) { return std::bit_cast<uint32_t>(value); }
// CUDA's passes over a signalling NaN too, which the C library's does not.
inline float fmaxf(float a, float b) { return std::isnan(a) || a < b ? b : a; }
inline float __fdividef(float a, float b) { return a / b; }
inline float rsqrtf(float value) { return 1 / std::sqrt(value); }
inline void prefetch_bytes(const char* /*begin*/, int64_t /*size*/) {}
inline void atomicMax(unsigned* address, unsigned value) { *address = std::max(*address, value); }

// Runs every thread of the grid to its end. Throws if they misuse a barrier or a shuffle.
void run_grid(const cudaLaunchConfig_t& config, const std::function<void()>& thread);

// Whether blocks, warps and lanes are taken from the last to the first.
extern bool runs_reversed;

template <class Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Arguments),
                               const Arguments& arguments) {
  run_grid(*config, [&] { kernel(arguments); });
  return cudaSuccess;
}

}  // namespace impls::cuda
// NOLINTEND(bugprone-reserved-identifier)
