// The functions that open a gate, with their slopes. The compiler drops a slope that is not used.
#pragma once

#include "cuda/chunk.cuh"

namespace impls::cuda {

struct Activated {
  Chunk value;
  Chunk slope;
};

STEP Activated sigmoid(const Chunk& x) {
  const Chunk s = chunk_of([&](int i) { return __fdividef(1, 1 + expf(-x[i])); });
  return {s, chunk_of([&](int i) { return s[i] * (1 - s[i]); })};
}

// SiLU and both GELUs are x times a function that rises from 0 to 1.
STEP Activated times(const Chunk& x, const Activated& rising) {
  return {chunk_of([&](int i) { return x[i] * rising.value[i]; }),
          chunk_of([&](int i) { return rising.value[i] + x[i] * rising.slope[i]; })};
}

STEP Activated normal_distribution(const Chunk& x) {
  constexpr float kRootOfHalf = 0.70710678F;
  constexpr float kDensityAtZero = 0.39894228F;
  return {chunk_of([&](int i) { return 0.5F + 0.5F * erff(kRootOfHalf * x[i]); }),
          chunk_of([&](int i) { return kDensityAtZero * expf(-0.5F * x[i] * x[i]); })};
}

// (1 + tanh(a)) / 2 is sigmoid(2a), with a = sqrt(2 / pi) (x + 0.044715 x^3).
STEP Activated tanh_distribution(const Chunk& x) {
  constexpr float kLinear = 1.59576912F;
  constexpr float kCubic = kLinear * 0.044715F;
  const Activated s = sigmoid(chunk_of([&](int i) { return x[i] * (kLinear + kCubic * x[i] * x[i]); }));
  return {s.value, chunk_of([&](int i) { return s.slope[i] * (kLinear + 3 * kCubic * x[i] * x[i]); })};
}

}  // namespace impls::cuda
