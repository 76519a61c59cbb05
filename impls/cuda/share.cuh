// A thread's share of a row.
#pragma once

#include "cuda/chunk.cuh"
#include "cuda/group.cuh"

namespace impls::cuda {

inline constexpr Type kAnyType = Type::i64;  // no row has it

// Kernels are compiled for several of these. With kHeld chunks the share is all in registers; with 0 it has any length,
// and is read anew in each pass. With a type it is dense: rows have that type, are aligned, and have no partial chunk.
template <int kChunks, Type kDenseType = kAnyType>
struct Share {
  static constexpr int kHeld = kChunks;
  static constexpr Type kType = kDenseType;
  static constexpr bool kDense = kType != kAnyType;

  // Of the arguments' rows. It tells the compiler what the host has found out about them.
  template <class Arguments>
  __device__ __forceinline__ Share(Arguments& arguments, int64_t length) : cols(length) {
    if constexpr (kDense) arguments.assume_dense(kType);
  }

  // visit(step, place). Every thread of a group takes the same number of steps, so a step may shuffle.
  template <class Visit>
  __device__ __forceinline__ void each(Visit visit) const {
    if constexpr (kHeld > 0) {
      // A warp's chunks are neighbours, so that a thread's addresses differ by constants.
      const int first = (threadIdx.x / kWarp * kWarp * kHeld + threadIdx.x % kWarp) * kChunk;
#pragma unroll
      for (int step = 0; step < kHeld; ++step) {
        visit(step,
              place(int64_t{first} + step * kWarp * kChunk, static_cast<int>(cols) - first - step * kWarp * kChunk));
      }
    } else {
      for (int64_t start = 0; start < cols; start += blockDim.x * kChunk) {
        const int64_t col = start + threadIdx.x * kChunk;
        visit(0, place(col, cols - col));
      }
    }
  }

  // The same for the chunks that are inside the row.
  template <class Visit>
  __device__ __forceinline__ void each_inside(Visit visit) const {
    each([&](int step, Place at) {
      if (at.count > 0) visit(step, at);
    });
  }

  // Starts a row on its way from memory, which takes no registers.
  __device__ __forceinline__ void prefetch(const Tensor& tensor, int64_t row) const {
    if (tensor) prefetch_bytes(tensor.at<char>(row), cols * tensor.bytes);
  }

  // The row's sums of what add(step, place, sums) adds for each chunk. A term passes through at most 8 additions in
  // its chunk, 4 in its thread, since long shares are summed in double, and 10 across the group.
  template <int kCount, class Add>
  __device__ __forceinline__ void sum(float (&sums)[kCount], Add add) const {
    std::conditional_t<kHeld == 0, double, float> totals[kCount] = {};
    each_inside([&](int step, Place at) {
      float parts[kCount] = {};
      add(step, at, parts);
      for (int i = 0; i < kCount; ++i) totals[i] += parts[i];
    });
    for (int i = 0; i < kCount; ++i) sums[i] = static_cast<float>(totals[i]);
    across_group(sums, 0, Plus());
  }

  // The row's sum, and its largest, of a chunk for each step.
  template <class Terms>
  [[nodiscard]] __device__ __forceinline__ float sum(const Terms& terms) const {
    float total[1];
    sum(total, [&](int step, Place at, float* part) {
      const Chunk chunk = terms(step, at);
#pragma unroll
      for (int i = 0; i < kChunk; ++i) *part += i < at.count ? chunk[i] : 0;
    });
    return total[0];
  }

  template <class Terms>
  [[nodiscard]] __device__ __forceinline__ float largest(float least, const Terms& terms) const {
    float max[1] = {least};
    each_inside([&](int step, Place at) {
      const Chunk chunk = terms(step, at);
#pragma unroll
      for (int i = 0; i < kChunk; ++i) max[0] = fmaxf(max[0], i < at.count ? chunk[i] : least);
    });
    across_group(max, least, Larger());
    return max[0];
  }

  template <class Count>
  STEP Place place(int64_t col, Count left) {
    if (left <= 0) return {col, 0};
    return {col, kDense || left >= kChunk ? kChunk : static_cast<int>(left)};
  }

  int64_t cols;
};

// A row, as a function of step and place. Where the share is held, each chunk is computed here, once,
// unless the caller has no registers to keep it in.
template <bool kKeep = true, class Share, class Values>
STEP auto hold(Share share, Values values) {
  if constexpr (Share::kHeld == 0 || !kKeep) {
    return values;
  } else {
    Chunk held[Share::kHeld];
    share.each([&](int step, Place at) { held[step] = values(step, at); });
    return [held](int step, Place) { return held[step]; };
  }
}

// One row of a tensor, after finish(bits, place), with all its loads in flight together.
template <bool kKeep = true, class Share, class Finish>
STEP auto read_row(Share share, const Tensor& tensor, int64_t row, Finish finish) {
  if constexpr (Share::kHeld == 0 || !kKeep) {
    if constexpr (kKeep) share.prefetch(tensor, row);
    return [&tensor, row, finish](int /*step*/, Place at) { return finish(fetch(tensor, row, at), at); };
  } else {
    Bits bits[Share::kHeld];
    share.each([&](int step, Place at) { bits[step] = fetch(tensor, row, at); });
    return hold(share, [&](int step, Place at) { return finish(bits[step], at); });
  }
}

template <bool kKeep = true, class Share>
STEP auto read_row(Share share, const Tensor& tensor, int64_t row) {
  return read_row<kKeep>(share, tensor, row,
                         [type = tensor.type](const Bits& bits, Place) { return unpack(bits, type); });
}

}  // namespace impls::cuda
