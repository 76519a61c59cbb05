// Each group sums dgamma and dbeta over its own rows, and a second kernel joins those parts in a fixed order. There are
// no atomics, so the bits repeat on any one model of GPU.
#pragma once

#include "cuda/launch.cuh"

namespace impls::cuda {

// A thread's part of a sum over rows: in registers if the share is, and else in memory.
template <class Share>
class ColumnSum {
 public:
  __device__ ColumnSum(Share share, const Tensor& parts) : share_(share), parts_(parts) {
    if constexpr (kHeld == 0) write();
  }

  __device__ __forceinline__ void add(int step, Place at, const Chunk& terms) {
    if (kHeld == 0 && !parts_) return;
    Chunk sums = kHeld > 0 ? held_[step] : load(parts_, group_index(), at);
    sums = chunk_of([&](int i) { return sums[i] + terms[i]; });
    if constexpr (kHeld > 0) {
      held_[step] = sums;
    } else {
      store(parts_, group_index(), at, sums);
    }
  }

  __device__ __forceinline__ void finish() const {
    if constexpr (kHeld > 0) write();
  }

 private:
  static constexpr int kHeld = Share::kHeld;

  __device__ __forceinline__ void write() const {
    if (parts_) share_.each_inside([&](int step, Place at) { store(parts_, group_index(), at, held_[step]); });
  }

  Share share_;
  const Tensor& parts_;
  Chunk held_[kHeld > 0 ? kHeld : 1] = {};
};

// Owns the parts of whichever of dgamma and dbeta a call has, and adds them up.
class Joiner {
 public:
  // Where rows are cut into `pieces`, so many neighbouring groups make one part together.
  Joiner(const Call& call, int64_t groups, int64_t pieces = 1);

  // These have a row for each group.
  [[nodiscard]] Tensor dgamma_parts() const { return arguments_.dgamma.pieces; }
  [[nodiscard]] Tensor dbeta_parts() const { return arguments_.dbeta.pieces; }
  void run(cudaStream_t stream) const;

  struct Join {
    Tensor pieces;
    Tensor parts;  // the same memory, in whole rows
    Tensor sum;
  };

  struct Arguments {
    Join dgamma;
    Join dbeta;
    int64_t parts;
    int64_t cols;
  };

 private:
  Join join_to(const View& sum, int64_t pieces);

  Arguments arguments_;
  std::vector<DeviceArray<float>> memory_;
};

}  // namespace impls::cuda
