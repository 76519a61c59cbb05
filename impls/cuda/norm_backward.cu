#include "cuda/column_sums.cuh"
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

// A block of 32 x 32 threads takes 32 columns; blockIdx.y picks dgamma or dbeta.
__global__ void __launch_bounds__(kWarp* kWarp) join_kernel(Joiner::Arguments a) {
  const Joiner::Join join = blockIdx.y == 0 ? a.dgamma : a.dbeta;
  if (!join.sum) return;
  const int64_t col = static_cast<int64_t>(blockIdx.x) * kWarp + threadIdx.x;
  float sum = 0;
  if (col < a.cols) {
#pragma unroll 8
    for (int64_t part = threadIdx.y; part < a.parts; part += kWarp) sum += *join.parts.at<float>(part, col);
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
        joiner_(call, launch_.groups()) {
    arguments_.dgamma_parts = joiner_.dgamma_parts();
    arguments_.dbeta_parts = joiner_.dbeta_parts();
  }

  void run() override {
    launch_(arguments_);
    joiner_.run(launch_.stream);
  }

 private:
  Arguments arguments_;
  Launch<Arguments> launch_;
  Joiner joiner_;
};

}  // namespace

Joiner::Joiner(const Call& call, int64_t groups, int64_t pieces)
    : arguments_{.parts = groups / pieces, .cols = call.cols} {
  arguments_.dgamma = join_to(call["dgamma"], pieces);
  arguments_.dbeta = join_to(call["dbeta"], pieces);
}

Joiner::Join Joiner::join_to(const View& sum, int64_t pieces) {
  if (!sum) return {};
  const int64_t parts = arguments_.parts;
  const int64_t stride = pieces > 1 ? sum.cols : divide_up(sum.cols, kChunk) * kChunk;
  float* data = memory_.emplace_back(allocate<float>(parts * stride)).get();
  return {Tensor({data, Type::f32, parts * pieces, sum.cols / pieces, stride / pieces}),
          Tensor({data, Type::f32, parts, sum.cols, stride}), Tensor(sum)};
}

void Joiner::run(cudaStream_t stream) const {
  Launch<Arguments>{join_kernel, dim3(divide_up(arguments_.cols, kWarp), 2), dim3(kWarp, kWarp), stream}(arguments_);
}

std::unique_ptr<Kernel> norm_backward(const Call& call) { return make<NormBackward>(call); }

}  // namespace impls::cuda
