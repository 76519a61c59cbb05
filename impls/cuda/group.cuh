// A row belongs to a group of blockDim.x threads: one warp of several in a block, or a whole block.
#pragma once

#include "cuda/platform.h"

namespace impls::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;
inline constexpr int kSharedFloats = 1024;

extern __shared__ float shared[];

STEP int64_t group_index() {
  return (static_cast<int64_t>(blockIdx.y) * gridDim.x + blockIdx.x) * blockDim.y + threadIdx.y;
}
STEP int64_t group_count() { return static_cast<int64_t>(gridDim.x) * gridDim.y * blockDim.y; }

// Combines the values of kLanes neighbouring threads, and gives each of them the result.
template <int kLanes = kWarp, class Combine>
STEP float across_lanes(float value, Combine combine) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  return value;
}

// The same for a power of two of them that is not known when compiling.
template <class Combine>
STEP float across_lanes(int lanes, float value, Combine combine) {
#pragma unroll
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    if (distance < lanes) value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

// The same for the group, and for several values at once.
template <int kCount, class Combine>
STEP void across_group(float (&values)[kCount], float neutral, Combine combine) {
  for (float& value : values) value = across_lanes(value, combine);
  if (blockDim.x == kWarp) return;
  const unsigned lane = threadIdx.x % kWarp;
  for (int i = 0; i < kCount && lane == 0; ++i) shared[i * kWarp + threadIdx.x / kWarp] = values[i];
  __syncthreads();  // every warp has written
  for (int i = 0; i < kCount; ++i) values[i] = lane < blockDim.x / kWarp ? shared[i * kWarp + lane] : neutral;
  __syncthreads();  // every warp has read
  for (float& value : values) value = across_lanes(value, combine);
}

struct Larger {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }  // passes over NaN
};

struct Plus {
  __device__ float operator()(float a, float b) const { return a + b; }
};

}  // namespace impls::cuda
