// Writing rows of values as 8-bit codes, with the scales and the amax that a call asks for.
#pragma once

#include "common/scales.h"
#include "cuda/launch.cuh"

namespace impls::cuda {

// log2 of the number of neighbours that share a scale; 0 where a scale spans a row. A warp's shuffles find its amax.
inline int group_shift(const Call& call) {
  const Scaling scaling = scaling_of(call);
  if (scaling == Scaling::per_block || is_nvfp4(scaling)) throw Unsupported("no kernel for this scaling");
  if (scaling <= Scaling::per_row) return 0;
  const auto size = static_cast<uint64_t>(group_size_of(call));
  if (!std::has_single_bit(size) || size < kChunk || size > kChunk * kWarp)
    throw Unsupported("a group must have 8, 16, 32, 64, 128 or 256 values");
  return std::countr_zero(size);
}

struct Coder {
  explicit Coder(const Call& call)
      : y(call["y"]),
        scale(call["y_scale"] ? call["y_scale"] : call["scale"]),
        amax(call["amax"].row<float>(0)),
        scaling(scaling_of(call)),
        shift(group_shift(call)),
        zero(static_cast<float>(call.number("y_zero"))) {}

  Tensor y;
  Tensor scale;
  float* amax;
  Scaling scaling;
  int shift;
  float zero;
  bool measures_only = false;  // the first of current scaling's two passes
};

STEP Chunk magnitudes(const Chunk& chunk, Place at) {
  return chunk_of([&](int i) { return i < at.count ? fabsf(chunk[i]) : 0; });
}

// Floats that are not negative order as their bits do, and a maximum is the same in any order.
STEP void merge_amax(const Coder& coder, float amax) {
  if (coder.amax == nullptr) return;
  float merged[1] = {amax};
  across_group(merged, 0, Larger());
  // Atomics on one address take turns, and few rows need one. A stale value is only too small.
  if (threadIdx.x == 0 && merged[0] > *coder.amax)
    atomicMax(reinterpret_cast<unsigned*>(coder.amax), __float_as_uint(merged[0]));
}

// From the amax of this thread's chunk. Returns the scale's reciprocal.
STEP float write_group_scale(const Coder& coder, int64_t row, Place at, float largest) {
  const int lanes = (1 << coder.shift) / kChunk;
  const float amax = across_lanes(lanes, largest, Larger());
  const bool writes = at.count > 0 && (threadIdx.x & (lanes - 1)) == 0;
  if (coder.scaling >= Scaling::mx) {
    const uint8_t code = block_scale_code(amax, coder.y.type, coder.scaling);
    if (writes) *coder.scale.at<uint8_t>(row, at.col >> coder.shift) = code;
    return block_scale(254 - code);
  }
  const float scale = row_scale(amax, coder.y.type);
  if (writes) *coder.scale.at<float>(row, at.col >> coder.shift) = scale;
  return 1 / scale;
}

// values(step, place) gives the row.
template <__nv_saturation_t kOverflow, class Share, class Values>
STEP void write_codes(const Coder& coder, Share share, int64_t row, const Values& values) {
  float factor = 1;
  if (coder.scaling == Scaling::per_row) {
    const float scale =
        row_scale(share.largest(0, [&](int step, Place at) { return magnitudes(values(step, at), at); }), coder.y.type);
    if (threadIdx.x == 0) *coder.scale.at<float>(row) = scale;
    factor = 1 / scale;
  } else if (coder.scaling < Scaling::per_row && !coder.measures_only) {
    factor = 1 / *coder.scale.at<float>(0);
  }
  float amax = 0;
  share.each([&](int step, Place at) {
    const Chunk chunk = values(step, at);
    float largest = 0;
    if (coder.amax != nullptr || coder.shift != 0) {
      for (const float magnitude : magnitudes(chunk, at).values) largest = fmaxf(largest, magnitude);
    }
    amax = fmaxf(amax, largest);
    if (coder.shift != 0) factor = write_group_scale(coder, row, at, largest);
    if (coder.measures_only) return;
    put(coder.y, row, at,
        pack_codes<kOverflow, Share::kHeld == 0>(chunk_of([&](int i) { return chunk[i] * factor; }), coder.y.type,
                                                 coder.zero));
  });
  merge_amax(coder, amax);
}

// Runs a kernel that has a Coder, with the steps that its scaling needs before and after.
class Scaler {
 public:
  explicit Scaler(const Call& call);

  template <class Arguments>
  void run(const Launch<Arguments>& launch, Arguments arguments) const {
    Coder& coder = arguments.coder;
    if (coder.amax != nullptr) check(cudaMemsetAsync(coder.amax, 0, sizeof(float), launch.stream));
    coder.measures_only = coder.scaling == Scaling::current;
    launch(arguments);
    if (coder.scaling == Scaling::current || coder.scaling == Scaling::delayed) next_scale(launch.stream);
    if (!coder.measures_only) return;
    coder.measures_only = false;
    coder.amax = nullptr;
    launch(arguments);
  }

  struct Arguments {
    const float* amax;
    const float* history;  // null for current scaling
    float* history_out;
    int64_t length;
    const float* old_scale;
    float* scale;
    Type codes;
    int margin;
    bool from_newest;
  };

 private:
  void next_scale(cudaStream_t stream) const;

  Arguments arguments_;
};

}  // namespace impls::cuda
