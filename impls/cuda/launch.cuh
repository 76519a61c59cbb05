#pragma once

#include "common/library.h"
#include "cuda/group.cuh"
#include "cuda/runtime.h"

namespace impls::cuda {

// How a kernel's rows are shared out.
struct Plan {
  // `most_threads` is the kernel's launch bound, and `most_held` its largest Share. Blocks beyond `threads_per_sm` for
  // each multiprocessor are not started: the others take further rows in turn, so there may be any number of those.
  Plan(const Call& call, int most_threads, int most_held, int threads_per_sm = 32768)
      : stream(static_cast<cudaStream_t>(call.stream)) {
    const int64_t chunks = (call.cols + kChunk - 1) / kChunk;
    held = chunks <= 2 * most_threads ? 2 : 4;
    const int64_t warps = (chunks + held * kWarp - 1) / (held * kWarp);
    if (held > most_held || warps * kWarp > most_threads) held = 0;
    block = warps == 1 ? dim3(kWarp, 4) : dim3(held == 0 ? most_threads : warps * kWarp);

    int device = 0;
    int multiprocessors = 0;
    check(cudaGetDevice(&device));
    check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device));
    const int64_t most_blocks = multiprocessors * std::max<int64_t>(threads_per_sm / (block.x * block.y), 1);
    grid = dim3(std::clamp<int64_t>((call.rows + block.y - 1) / block.y, 1, most_blocks));
  }

  // The same stream, and another shape.
  [[nodiscard]] Plan with(dim3 blocks, dim3 threads) const {
    Plan plan = *this;
    plan.grid = blocks;
    plan.block = threads;
    return plan;
  }

  template <class Arguments>
  void launch(void (*kernel)(Arguments), const Arguments& arguments) const {
    const cudaLaunchConfig_t config{grid, block, kSharedFloats * sizeof(float), stream};
    check(cudaLaunchKernelEx(&config, kernel, arguments));
  }

  cudaStream_t stream;
  int held;
  dim3 grid;
  dim3 block;
};

}  // namespace impls::cuda
