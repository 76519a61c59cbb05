// What the forward and the backward pass of a norm share: the row, its statistics and its weights.
#pragma once

#include "cuda/launch.cuh"

namespace impls::cuda {

// In a dense call.
constexpr Type weight_type_for(Type rows) { return bytes_of(rows) == 1 ? Type::f32 : rows; }

struct NormInputs {
  explicit NormInputs(const Call& call)
      : x(call["x"] ? call["x"] : call["residual_out"]),
        residual(call["residual"]),
        gamma(call["gamma"]),
        rows(call.rows),
        cols(call.cols),
        eps(static_cast<float>(call.number("eps"))),
        cast(call.type("cast") == call.dtype ? Type::f32 : call.type("cast")),
        gain_offset(!gamma || call.flag("zero_centered") ? 1 : 0),
        centred(call.centred()) {}

  __host__ __device__ bool assume_dense(Type type) {
    const bool is_cast = cast != Type::f32;
    cast = Type::f32;
    return all(!is_cast, x.assume(type), residual.assume(type), gamma.assume(weight_type_for(type)));
  }

  Tensor x;
  Tensor residual;
  Tensor gamma;
  int64_t rows;
  int64_t cols;
  float eps;
  Type cast;  // f32 if there is none
  float gain_offset;
  bool centred;
};

// The mean is mean + rest, which keeps x - mean accurate however large the mean is.
struct Statistics {
  [[nodiscard]] __device__ float xhat(float x) const { return ((x - mean) - rest) * rstd; }

  float mean;
  float rest;
  float rstd;
};

// x after the cast, or with its residual added and stored.
STEP Chunk input_chunk(const NormInputs& in, int64_t row, const Bits& bits, Place at) {
  const Chunk x = unpack(bits, in.x.type);
  if (!in.residual) return in.cast == Type::f32 ? x : rounded(x, in.cast);
  const Chunk residual = load(in.residual, row, at);
  return rounded(chunk_of([&](int i) { return x[i] + residual[i]; }), in.residual.type);
}

// Zeros if there is no such tensor.
STEP Chunk weight_chunk(const NormInputs& in, const Tensor& weight, Place at) {
  const Chunk chunk = load(weight, 0, {at.col, weight ? at.count : 0});
  return in.cast == Type::f32 ? chunk : rounded(chunk, in.cast);
}

STEP Chunk gain_chunk(const NormInputs& in, Place at) {
  const Chunk gamma = weight_chunk(in, in.gamma, at);
  return chunk_of([&](int i) { return gamma[i] + in.gain_offset; });
}

// Two passes. Where the mean exceeds the spread, the deviations sum more accurately than x did, and correct it.
template <class Share, class Values>
STEP Statistics statistics_of(Share share, const Values& x, bool centred, float eps) {
  const auto n = static_cast<float>(share.cols);
  const float mean = centred ? share.sum(x) / n : 0;
  float sums[2];
  share.sum(sums, [&](int step, Place at, float* parts) {
    const Chunk chunk = x(step, at);
#pragma unroll
    for (int i = 0; i < kChunk; ++i) {
      const float deviation = i < at.count ? chunk[i] - mean : 0;
      parts[0] += deviation;
      parts[1] += deviation * deviation;
    }
  });
  const float variance = sums[1] / n;
  const float rest = mean * mean > variance ? sums[0] / n : 0;
  const float corrected = variance - rest * rest;
  return {mean, rest, rsqrtf((corrected < 0 ? 0 : corrected) + eps)};
}

}  // namespace impls::cuda
