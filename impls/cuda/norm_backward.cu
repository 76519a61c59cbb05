// Each group sums dgamma and dbeta over its own rows, and a second kernel joins those parts in a fixed order. There are
// no atomics, so the bits repeat on any one model of GPU.
#include "cuda/kernels.h"
#include "cuda/normalizer.cuh"

namespace impls::cuda {
namespace {

constexpr int kThreads = 512;

struct Arguments {
  explicit Arguments(const Call& call)
      : in(call),
        dy(call["dy"]),
        dresidual_out(call["dresidual_out"]),
        dx(call["dx"]),
        dresidual(call["dresidual"]),
        mean(call["mean"].row<float>(0)),
        rstd(call["rstd"].row<float>(0)) {}

  __host__ __device__ bool assume_dense(Type type) {
    return all(in.assume_dense(type), dy.assume(type), dresidual_out.assume(type), dx.assume(type),
               dresidual.assume(type), dgamma_parts.assume(Type::f32), dbeta_parts.assume(Type::f32));
  }

  NormInputs in;
  Tensor dy;
  Tensor dresidual_out;
  Tensor dx;
  Tensor dresidual;
  const float* mean;
  const float* rstd;    // null if the statistics are recomputed
  Tensor dgamma_parts;  // a row for each group
  Tensor dbeta_parts;
};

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

// The sums leave room for few threads, whose own loads could not keep memory busy.
template <class Share>
STEP void prefetch_inputs(const Arguments& a, Share share, int64_t row) {
  if (row >= a.in.rows) return;
  share.prefetch(a.in.x, row);
  share.prefetch(a.dy, row);
  share.prefetch(a.in.residual, row);
  share.prefetch(a.dresidual_out, row);
}

STEP Statistics saved_statistics(const Arguments& a, int64_t row) {
  if (a.rstd == nullptr || row >= a.in.rows) return {};
  return {a.mean != nullptr ? a.mean[row] : 0, 0, a.rstd[row]};
}

template <class Share>
__global__ void __launch_bounds__(kThreads, 1) backward_kernel(Arguments a) {
  const NormInputs& in = a.in;
  const Share share(a, in.cols);
  // Beside the sums of more than two chunks there is no room for the row, so each pass takes it from the cache.
  constexpr bool kKeep = Share::kHeld == 2;
  ColumnSum<Share> dgamma(share, a.dgamma_parts);
  ColumnSum<Share> dbeta(share, a.dbeta_parts);
  Statistics next = saved_statistics(a, group_index());
  for (int64_t row = group_index(); row < in.rows; row += group_count()) {
    prefetch_inputs(a, share, row + group_count());
    const auto dy = read_row<kKeep>(share, a.dy, row);
    const auto x =
        read_row<kKeep>(share, in.x, row, [&](const Bits& bits, Place at) { return input_chunk(in, row, bits, at); });
    const Statistics statistics = a.rstd != nullptr ? next : statistics_of(share, x, in.centred, in.eps);
    const auto xhat = hold<kKeep>(share, [&](int step, Place at) {
      const Chunk xs = x(step, at);
      return chunk_of([&](int i) { return statistics.xhat(xs[i]); });
    });
    const auto g = hold<kKeep>(share, [&](int step, Place at) {
      const Chunk dys = dy(step, at);
      const Chunk gain = gain_chunk(in, at);
      return chunk_of([&](int i) { return dys[i] * gain[i]; });
    });

    float sums[2];
    share.sum(sums, [&](int step, Place at, float* parts) {
      const Chunk dys = dy(step, at);
      const Chunk gs = g(step, at);
      const Chunk xhats = xhat(step, at);
      dgamma.add(step, at, chunk_of([&](int i) { return dys[i] * xhats[i]; }));
      dbeta.add(step, at, dys);
#pragma unroll
      for (int i = 0; i < kChunk; ++i) {
        parts[0] += gs[i];
        parts[1] += i < at.count ? gs[i] * xhats[i] : 0;
      }
    });
    next = saved_statistics(a, row + group_count());

    const float c1 = in.centred ? sums[0] / static_cast<float>(in.cols) : 0;
    const float c2 = sums[1] / static_cast<float>(in.cols);
    share.each_inside([&](int step, Place at) {
      const Chunk gs = g(step, at);
      const Chunk xhats = xhat(step, at);
      Chunk dx = chunk_of([&](int i) { return statistics.rstd * (gs[i] - c1 - xhats[i] * c2); });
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

struct Join {
  Tensor parts;
  Tensor sum;
};

struct JoinArguments {
  Join dgamma;
  Join dbeta;
  int64_t groups;
  int64_t cols;
};

// A block of 32 x 32 threads takes 32 columns; blockIdx.y picks dgamma or dbeta.
__global__ void __launch_bounds__(kWarp* kWarp) join_kernel(JoinArguments a) {
  const Join join = blockIdx.y == 0 ? a.dgamma : a.dbeta;
  if (!join.sum) return;
  const int64_t col = static_cast<int64_t>(blockIdx.x) * kWarp + threadIdx.x;
  float sum = 0;
  if (col < a.cols) {
#pragma unroll 8
    for (int64_t group = threadIdx.y; group < a.groups; group += kWarp) sum += *join.parts.at<float>(group, col);
  }
  shared[threadIdx.y * kWarp + threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y != 0 || col >= a.cols) return;
  for (int slice = 1; slice < kWarp; ++slice) sum += shared[slice * kWarp + threadIdx.x];
  store_one(join.sum, 0, col, sum);
}

class NormBackward : public Kernel {
 public:
  // Only as many blocks as fit a multiprocessor's registers at once, since each adds two rows of parts.
  explicit NormBackward(const Call& call)
      : arguments_(call),
        launch_(choose(FloatShares<2, 4>(), call, arguments_, {kThreads, kThreads},
                       []<class Share>(Share*) { return backward_kernel<Share>; })),
        joins_{.groups = static_cast<int64_t>(launch_.grid.x) * launch_.grid.y * launch_.block.y, .cols = call.cols} {
    joins_.dgamma = join_to(call["dgamma"]);
    joins_.dbeta = join_to(call["dbeta"]);
    arguments_.dgamma_parts = joins_.dgamma.parts;
    arguments_.dbeta_parts = joins_.dbeta.parts;
  }

  void run() override {
    launch_(arguments_);
    const dim3 grid(divide_up(joins_.cols, kWarp), 2);
    Launch<JoinArguments>{join_kernel, grid, dim3(kWarp, kWarp), launch_.stream}(joins_);
  }

 private:
  Join join_to(const View& sum) {
    if (!sum) return {};
    const int64_t stride = divide_up(sum.cols, kChunk) * kChunk;
    float* parts = parts_.emplace_back(allocate<float>(joins_.groups * stride)).get();
    return {Tensor({parts, Type::f32, joins_.groups, sum.cols, stride}), Tensor(sum)};
  }

  Arguments arguments_;
  Launch<Arguments> launch_;
  JoinArguments joins_;
  std::vector<DeviceArray<float>> parts_;
};

}  // namespace

std::unique_ptr<Kernel> norm_backward(const Call& call) { return make<NormBackward>(call); }

}  // namespace impls::cuda
