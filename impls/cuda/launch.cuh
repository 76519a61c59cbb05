// Choosing a kernel for a call, and sharing its rows out.
#pragma once

#include "common/library.h"
#include "cuda/runtime.h"
#include "cuda/share.cuh"

namespace impls::cuda {

template <class Arguments>
struct Launch {
  void operator()(const Arguments& arguments) const {
    const cudaLaunchConfig_t config{grid, block, kSharedFloats * sizeof(float), stream};
    check(cudaLaunchKernelEx(&config, kernel, arguments));
  }

  [[nodiscard]] int64_t groups() const { return static_cast<int64_t>(grid.x) * grid.y * block.y; }

  void (*kernel)(Arguments);
  dim3 grid;
  dim3 block;
  cudaStream_t stream;
};

// The shares that a kernel is compiled for, the fastest first. The last must take any row.
template <class... Kinds>
struct Shares {};

// For each floating type, these dense ones; then those for everything else.
template <int... kHeld>
using FloatShares =
    Shares<Share<kHeld, Type::f32>..., Share<kHeld, Type::bf16>..., Share<kHeld, Type::f16>..., Share<2>, Share<0>>;

// Fewer of them, for less time in the compiler.
template <int kHeld>
using FewShares = Shares<Share<kHeld, Type::f32>, Share<kHeld, Type::bf16>, Share<kHeld, Type::f16>, Share<0>>;
template <int kHeld>
using Bf16Shares = Shares<Share<kHeld, Type::bf16>, Share<0>>;

struct Threads {
  int in_block;  // the kernel's launch bound
  // With 0 each row has a group. Else the groups take further rows in turn.
  int in_multiprocessor = 0;
  int64_t least_groups = 1;
};

inline int64_t attribute(cudaDeviceAttr name) {
  int device = 0;
  int value = 0;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&value, name, device));
  return value;
}

constexpr int64_t divide_up(int64_t a, int64_t b) { return (a + b - 1) / b; }

template <class Arguments>
Launch<Arguments> launch_for_rows(const Call& call, void (*kernel)(Arguments), int held, Threads most) {
  const int64_t warps = divide_up(call.cols, std::max(held, 1) * kChunk * kWarp);
  const dim3 block = warps <= 1 ? dim3(kWarp, 4) : dim3(std::min<int64_t>(warps * kWarp, most.in_block));
  int64_t blocks = divide_up(call.rows, block.y);
  if (most.in_multiprocessor > 0) {
    blocks = std::min(blocks, most.in_multiprocessor / (block.x * block.y) * attribute(cudaDevAttrMultiProcessorCount));
  }
  blocks = std::max(blocks, divide_up(most.least_groups, block.y));
  const int64_t lines = divide_up(blocks, attribute(cudaDevAttrMaxGridDimX));
  return {kernel, dim3(divide_up(blocks, lines), lines), block, static_cast<cudaStream_t>(call.stream)};
}

template <class Share, class Arguments>
bool fits(const Call& call, Arguments arguments, Threads most) {
  if (Share::kHeld > 0 && call.cols > Share::kHeld * kChunk * most.in_block) return false;
  if (Share::kHeld > 0 && (is_fnuz(call.dtype) || is_fnuz(call["y"].type))) return false;
  return !Share::kDense || (call.cols % kChunk == 0 && arguments.assume_dense(Share::kType));
}

// Launches kernel_for(Share*) with the first share that fits the call.
template <class First, class... Others, class Arguments, class KernelFor>
Launch<Arguments> choose(Shares<First, Others...> /*shares*/, const Call& call, const Arguments& arguments,
                         Threads most, KernelFor kernel_for) {
  if constexpr (sizeof...(Others) > 0) {
    if (!fits<First>(call, arguments, most)) return choose(Shares<Others...>(), call, arguments, most, kernel_for);
  }
  return launch_for_rows<Arguments>(call, kernel_for(static_cast<First*>(nullptr)), First::kHeld, most);
}

}  // namespace impls::cuda
