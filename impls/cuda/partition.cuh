// What softmax and the loss share: a row's maximum, and the sum of its exponentials.
#pragma once

#include "cuda/launch.cuh"

namespace impls::cuda {

struct Partition {
  float max;
  float sum;  // of exp(x - max)
};

template <class Share, class Values>
STEP Partition partition_of(Share share, const Values& x) {
  const float max = share.largest(-INFINITY, x);
  return {max, share.sum([&](int step, Place at) {
            const Chunk chunk = x(step, at);
            return chunk_of([&](int i) { return expf(chunk[i] - max); });
          })};
}

}  // namespace impls::cuda
