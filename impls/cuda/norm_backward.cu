// Each group sums dgamma and dbeta over its own rows, and a second kernel joins those parts in a fixed order. There are
// no atomics, so the bits repeat on any one model of GPU.
#include "cuda/kernels.h"
#include "cuda/normalizer.cuh"

namespace impls::cuda {
namespace {

constexpr int kThreads = 512;

struct Arguments {
  NormInputs in;
  Tensor dy;
  Tensor dresidual_out;
  Tensor dx;
  Tensor dresidual;
  const float* mean;
  const float* rstd;  // null if the statistics are recomputed
  Tensor dgamma;
  Tensor dbeta;
  Tensor parts;  // two rows for each group
  int64_t groups;
};

// A thread's part of a sum over rows: in registers if the row is, and else in memory.
template <int kHeld>
class ColumnSum {
 public:
  __device__ ColumnSum(Share<kHeld> share, const Tensor& parts, int64_t part)
      : share_(share), parts_(parts), part_(part) {
    if constexpr (kHeld == 0) share.each([&](int /*step*/, Place at) { store(parts, part, at, {}); });
  }

  __device__ __forceinline__ void add(int step, Place at, const Chunk& terms) {
    const Chunk sums = kHeld > 0 ? held_[step] : load(parts_, part_, at);
    held_[step] = chunk_of([&](int i) { return sums[i] + terms[i]; });
    if constexpr (kHeld == 0) store(parts_, part_, at, held_[step]);
  }

  __device__ __forceinline__ void finish() const {
    if constexpr (kHeld > 0) share_.each([&](int step, Place at) { store(parts_, part_, at, held_[step]); });
  }

 private:
  Share<kHeld> share_;
  const Tensor& parts_;
  int64_t part_;
  Chunk held_[kHeld > 0 ? kHeld : 1] = {};
};

template <int kHeld>
__global__ void __launch_bounds__(kThreads, 1) backward_kernel(Arguments a) {
  const NormInputs& in = a.in;
  const Share<kHeld> share{in.cols};
  ColumnSum<kHeld> dgamma(share, a.parts, 2 * first_row());
  ColumnSum<kHeld> dbeta(share, a.parts, 2 * first_row() + 1);
  for (int64_t row = first_row(); row < in.rows; row += row_step()) {
    const auto x =
        read_row(share, in.x, row, [&](const Bits& bits, Place at) { return input_chunk(in, row, bits, at); });
    const Statistics statistics = a.rstd != nullptr ? Statistics{in.centred ? a.mean[row] : 0, 0, a.rstd[row]}
                                                    : statistics_of(share, x, in.centred, in.eps);
    const auto dy = read_row(share, a.dy, row);
    float sums[2];
    share.sum(sums, [&](int step, Place at, float* parts) {
      const Chunk xs = x(step, at);
      const Chunk dys = dy(step, at);
      const Chunk terms = chunk_of([&](int i) { return i < at.count ? dys[i] * statistics.xhat(xs[i]) : 0; });
      dgamma.add(step, at, terms);
      dbeta.add(step, at, dys);
      const Chunk gain = gain_chunk(in, at);
#pragma unroll
      for (int i = 0; i < kChunk; ++i) {
        parts[0] += dys[i] * gain[i];
        parts[1] += terms[i] * gain[i];
      }
    });
    const float c1 = in.centred ? sums[0] / static_cast<float>(in.cols) : 0;
    const float c2 = sums[1] / static_cast<float>(in.cols);
    share.each([&](int step, Place at) {
      const Chunk xs = x(step, at);
      const Chunk dys = dy(step, at);
      const Chunk gain = gain_chunk(in, at);
      Chunk dx =
          chunk_of([&](int i) { return statistics.rstd * (dys[i] * gain[i] - c1 - statistics.xhat(xs[i]) * c2); });
      if (a.dresidual) {
        const Chunk more = load(a.dresidual_out, row, at);
        dx = chunk_of([&](int i) { return dx[i] + more[i]; });
        store(a.dresidual, row, at, dx);
      }
      store(a.dx, row, at, dx);
    });
  }
  dgamma.finish();
  dbeta.finish();
}

// A block of 32 x 32 threads takes 32 columns; blockIdx.y picks dgamma or dbeta.
__global__ void __launch_bounds__(kWarp* kWarp) join_kernel(Arguments a) {
  const Tensor output = blockIdx.y == 0 ? a.dgamma : a.dbeta;
  if (!output) return;
  const int64_t col = static_cast<int64_t>(blockIdx.x) * kWarp + threadIdx.x;
  float sum = 0;
  for (int64_t group = threadIdx.y; group < a.groups && col < a.in.cols; group += kWarp) {
    sum += *a.parts.at<float>(2 * group + blockIdx.y, col);
  }
  shared[threadIdx.y * kWarp + threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y != 0 || col >= a.in.cols) return;
  for (int slice = 1; slice < kWarp; ++slice) sum += shared[slice * kWarp + threadIdx.x];
  store_one(output, 0, col, sum);
}

class NormBackward : public Kernel {
 public:
  // Only as many blocks as fit a multiprocessor's registers at once, since each adds two rows of parts.
  explicit NormBackward(const Call& call)
      : plan_(call, kThreads, 2, kThreads),
        groups_(static_cast<int64_t>(plan_.grid.x) * plan_.block.y),
        stride_((call.cols + kChunk - 1) / kChunk * kChunk),
        parts_(allocate<float>(2 * groups_ * stride_)),
        arguments_{NormInputs(call),
                   Tensor(call["dy"]),
                   Tensor(call["dresidual_out"]),
                   Tensor(call["dx"]),
                   Tensor(call["dresidual"]),
                   call["mean"].row<float>(0),
                   call["rstd"].row<float>(0),
                   Tensor(call["dgamma"]),
                   Tensor(call["dbeta"]),
                   Tensor({parts_.get(), Type::f32, 2 * groups_, call.cols, stride_}),
                   groups_} {}

  void run() override {
    plan_.launch(plan_.held == 0 ? backward_kernel<0> : backward_kernel<2>, arguments_);
    plan_.with(dim3((arguments_.in.cols + kWarp - 1) / kWarp, 2), dim3(kWarp, kWarp)).launch(join_kernel, arguments_);
  }

 private:
  Plan plan_;
  int64_t groups_;
  int64_t stride_;
  DeviceArray<float> parts_;
  Arguments arguments_;
};

}  // namespace

std::unique_ptr<Kernel> norm_backward(const Call& call) { return make<NormBackward>(call); }

}  // namespace impls::cuda
