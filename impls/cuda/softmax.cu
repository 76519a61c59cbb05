#include <cstdio>

#include "cuda/kernels.h"
#include "cuda/launch.cuh"

namespace impls::cuda {
namespace {

constexpr int kThreads = 1024;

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

struct SoftmaxArguments {
  __host__ __device__ bool assume_dense(Type type) { return all(x.assume(type), dy.assume(type), result.assume(type)); }

  Tensor x;  // or the saved y
  Tensor dy;
  Tensor result;
  bool saved;
  int64_t rows;
  int64_t cols;
};

template <class Share>
__global__ void __launch_bounds__(kThreads, 1) log_softmax_kernel(SoftmaxArguments a) {
  const Share share(a, a.cols);
  const int64_t row = group_index();
  if (row >= a.rows) return;
  const auto x = read_row(share, a.x, row);
  const Partition partition = partition_of(share, x);
  const float log_sum = logf(partition.sum);
  share.each_inside([&](int step, Place at) {
    const Chunk chunk = x(step, at);
    store(a.result, row, at, chunk_of([&](int i) { return (chunk[i] - partition.max) - log_sum; }));
  });
}

template <class Share>
__global__ void __launch_bounds__(kThreads, 1) log_softmax_backward_kernel(SoftmaxArguments a) {
  const Share share(a, a.cols);
  const int64_t row = group_index();
  if (row >= a.rows) return;
  share.prefetch(a.dy, row);
  const auto x = read_row(share, a.x, row);
  const Partition partition = a.saved ? Partition{0, 1} : partition_of(share, x);
  const auto dy = read_row(share, a.dy, row);
  const float factor = share.sum(dy) / partition.sum;
  share.each_inside([&](int step, Place at) {
    const Chunk xs = x(step, at);
    const Chunk dys = dy(step, at);
    store(a.result, row, at, chunk_of([&](int i) { return dys[i] - factor * expf(xs[i] - partition.max); }));
  });
}

class LogSoftmax : public Kernel {
 public:
  explicit LogSoftmax(const Call& call)
      : arguments_{Tensor(call[call["x"] ? "x" : "y"]),
                   Tensor(call["dy"]),
                   Tensor(call[call["dy"] ? "dx" : "y"]),
                   !call["x"],
                   call.rows,
                   call.cols},
        launch_(arguments_.dy ? choose(FloatShares<2, 0>(), call, arguments_, {kThreads},
                                       []<class Share>(Share*) { return log_softmax_backward_kernel<Share>; })
                              : choose(FloatShares<4, 0>(), call, arguments_, {kThreads},
                                       []<class Share>(Share*) { return log_softmax_kernel<Share>; })) {}

  void run() override { launch_(arguments_); }

 private:
  SoftmaxArguments arguments_;
  Launch<SoftmaxArguments> launch_;
};

struct LossArguments {
  __host__ __device__ bool assume_dense(Type type) { return all(logits.assume(type), dlogits.assume(type)); }

  Tensor logits;
  Tensor weight;
  Tensor loss;
  Tensor dloss;
  Tensor dlogits;
  const int64_t* targets;
  float* losses;  // one for each row, then the divisor
  int64_t ignore_index;
  int64_t rows;
  int64_t cols;
  bool per_row;
  bool averages;
};

// -1 if the row is ignored. A launch cannot return an error, so a target out of range stops the kernel.
STEP int64_t target_of(const LossArguments& a, int64_t row) {
  const int64_t target = a.targets[row];
  if (target == a.ignore_index) return -1;
  if (target < 0 || target >= a.cols) {
    printf("target[%ld] is %ld, but the classes are 0 to %ld\n", row, target, a.cols - 1);
    __trap();
  }
  return target;
}

STEP float weight_of(const LossArguments& a, int64_t target) {
  return target < 0 ? 0 : a.weight ? load_one(a.weight, 0, target) : 1;
}

// For one block, in a fixed order.
template <class Term>
STEP float sum_over_rows(int64_t rows, Term term) {
  double own = 0;
  for (int64_t row = threadIdx.x; row < rows; row += blockDim.x) own += term(row);
  float sum[1] = {static_cast<float>(own)};
  across_group(sum, 0, Plus());
  return sum[0];
}

__global__ void __launch_bounds__(kThreads) divisor_kernel(LossArguments a) {
  const float weights = sum_over_rows(a.rows, [&](int64_t row) { return weight_of(a, target_of(a, row)); });
  if (threadIdx.x == 0) a.losses[a.rows] = a.averages ? weights : 1;
}

__global__ void __launch_bounds__(kThreads) reduce_kernel(LossArguments a) {
  const float total = sum_over_rows(a.rows, [&](int64_t row) { return a.losses[row]; });
  if (threadIdx.x == 0) store_one(a.loss, 0, 0, total / a.losses[a.rows]);
}

// divisor_kernel has checked the targets.
template <class Share>
__global__ void __launch_bounds__(kThreads, 1) loss_kernel(LossArguments a) {
  const Share share(a, a.cols);
  const int64_t row = group_index();
  if (row >= a.rows) return;
  const int64_t target = a.targets[row] == a.ignore_index ? -1 : a.targets[row];
  const auto x = read_row(share, a.logits, row);
  const Partition partition = partition_of(share, x);
  if (a.dloss) {
    const float factor = load_one(a.dloss, a.per_row ? row : 0, 0) * weight_of(a, target) / a.losses[a.rows];
    const float share_of_p = factor / partition.sum;
    share.each_inside([&](int step, Place at) {
      const Chunk chunk = x(step, at);
      const auto gradient = [&](int i) {
        return share_of_p * expf(chunk[i] - partition.max) - (at.col + i == target ? factor : 0);
      };
      store(a.dlogits, row, at, target < 0 ? Chunk{} : chunk_of(gradient));
    });
  } else if (threadIdx.x == 0) {
    a.losses[row] =
        target < 0 ? 0
                   : weight_of(a, target) * (logf(partition.sum) - (load_one(a.logits, row, target) - partition.max));
    if (a.per_row) store_one(a.loss, row, 0, a.losses[row]);
  }
}

class CrossEntropy : public Kernel {
 public:
  explicit CrossEntropy(const Call& call)
      : losses_(allocate<float>(call.rows + 1)),
        arguments_{Tensor(call["logits"]),
                   Tensor(call["weight"]),
                   Tensor(call["loss"]),
                   Tensor(call["dloss"]),
                   Tensor(call["dlogits"]),
                   call["target"].row<int64_t>(0),
                   losses_.get(),
                   static_cast<int64_t>(call.number("ignore_index")),
                   call.rows,
                   call.cols,
                   call.text("reduction") == "none",
                   call.text("reduction") == "mean"},
        launch_(choose(FloatShares<4, 0>(), call, arguments_, {kThreads},
                       []<class Share>(Share*) { return loss_kernel<Share>; })) {}

  void run() override {
    in_one_block(divisor_kernel);
    launch_(arguments_);
    if (arguments_.loss && !arguments_.per_row) in_one_block(reduce_kernel);
  }

 private:
  void in_one_block(void (*kernel)(LossArguments)) const {
    Launch<LossArguments>{kernel, 1, dim3(arguments_.rows < kThreads ? kWarp : kThreads), launch_.stream}(arguments_);
  }

  DeviceArray<float> losses_;
  LossArguments arguments_;
  Launch<LossArguments> launch_;
};

}  // namespace

std::unique_ptr<Kernel> log_softmax(const Call& call) { return make<LogSoftmax>(call); }
std::unique_ptr<Kernel> cross_entropy(const Call& call) { return make<CrossEntropy>(call); }

}  // namespace impls::cuda
