// A row belongs to a group of blockDim.x threads: one warp of several in a block, or a whole block.
#pragma once

#include "cuda/chunk.cuh"

namespace impls::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;
inline constexpr int kSharedFloats = 1024;

extern __shared__ float shared[];

STEP int64_t first_row() { return static_cast<int64_t>(blockIdx.x) * blockDim.y + threadIdx.y; }
STEP int64_t row_step() { return static_cast<int64_t>(gridDim.x) * blockDim.y; }

// Combines the values of kLanes neighbouring threads, and gives each of them the result.
template <int kLanes = kWarp, class Combine>
STEP float across_lanes(float value, Combine combine) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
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

// A thread's share of a row. With kHeld chunks it is all in registers; with 0 it has any length, and is read anew in
// each pass. Every thread of a group takes the same number of steps, so a step may shuffle.
template <int kHeld>
struct Share {
  // visit(step, place)
  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) const {
    if constexpr (kHeld > 0) {
#pragma unroll
      for (int step = 0; step < kHeld; ++step) visit(step, place(step));
    } else {
      for (int64_t step = 0; step * blockDim.x * kChunk < cols; ++step) visit(0, place(step));
    }
  }

  // The row's sums of what add(step, place, sums) adds for each chunk. A term passes through at most 8 additions in
  // its chunk, 4 in its thread, since long shares are summed in double, and 10 across the group.
  template <int kCount, class Add>
  __device__ __forceinline__ void sum(float (&sums)[kCount], Add add) const {
    std::conditional_t<kHeld == 0, double, float> totals[kCount] = {};
    each([&](int step, Place at) {
      float parts[kCount] = {};
      add(step, at, parts);
      for (int i = 0; i < kCount; ++i) totals[i] += parts[i];
    });
    for (int i = 0; i < kCount; ++i) sums[i] = static_cast<float>(totals[i]);
    across_group(sums, 0, Plus());
  }

  // The row's sum, and its largest, of a chunk for each step.
  template <class Terms>
  [[nodiscard]] __device__ __forceinline__ float sum(Terms terms) const {
    float total[1];
    sum(total, [&](int step, Place at, float* part) {
      const Chunk chunk = terms(step, at);
#pragma unroll
      for (int i = 0; i < kChunk; ++i) *part += i < at.count ? chunk[i] : 0;
    });
    return total[0];
  }

  template <class Terms>
  [[nodiscard]] __device__ __forceinline__ float largest(float least, Terms terms) const {
    float max[1] = {least};
    each([&](int step, Place at) {
      const Chunk chunk = terms(step, at);
#pragma unroll
      for (int i = 0; i < kChunk; ++i) max[0] = fmaxf(max[0], i < at.count ? chunk[i] : least);
    });
    across_group(max, least, Larger());
    return max[0];
  }

  [[nodiscard]] __device__ __forceinline__ Place place(int64_t step) const {
    const int64_t col = (step * blockDim.x + threadIdx.x) * kChunk;
    if (col >= cols) return {0, 0};
    return {col, cols - col < kChunk ? static_cast<int>(cols - col) : kChunk};
  }

  int64_t cols;
};

// One row of a tensor, after finish(bits, place). A held one is read once, with all loads in flight together.
template <int kHeld, class Finish>
class Row {
 public:
  __device__ __forceinline__ Row(Share<kHeld> share, const Tensor& tensor, int64_t row, Finish finish)
      : tensor_(tensor), row_(row), finish_(finish) {
    if constexpr (kHeld > 0) {
      Bits bits[kHeld];
      share.each([&](int step, Place at) { bits[step] = fetch(tensor, row, at); });
      share.each([&](int step, Place at) { held_[step] = finish(bits[step], at); });
    }
  }

  __device__ __forceinline__ Chunk operator()(int step, Place at) const {
    if constexpr (kHeld > 0) {
      return held_[step];
    } else {
      return finish_(fetch(tensor_, row_, at), at);
    }
  }

 private:
  const Tensor& tensor_;
  int64_t row_;
  Finish finish_;
  Chunk held_[kHeld > 0 ? kHeld : 1];
};

template <int kHeld, class Finish>
STEP Row<kHeld, Finish> read_row(Share<kHeld> share, const Tensor& tensor, int64_t row, Finish finish) {
  return {share, tensor, row, finish};
}

template <int kHeld>
STEP auto read_row(Share<kHeld> share, const Tensor& tensor, int64_t row) {
  return read_row(share, tensor, row, [type = tensor.type](const Bits& bits, Place) { return unpack(bits, type); });
}

}  // namespace impls::cuda
