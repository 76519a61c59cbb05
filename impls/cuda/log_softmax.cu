#include "cuda/kernels.h"
#include "cuda/partition.cuh"

namespace impls::cuda {
namespace {

constexpr int kThreads = 1024;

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

}  // namespace

std::unique_ptr<Kernel> log_softmax(const Call& call) { return make<LogSoftmax>(call); }

}  // namespace impls::cuda
