#include "cuda/coder.cuh"
#include "cuda/kernels.h"
#include "cuda/normalizer.cuh"

namespace impls::cuda {
namespace {

template <bool kCoded>
struct Arguments {
  explicit Arguments(const Call& call)
      : in(call),
        beta(call["beta"]),
        residual_out(call["residual_out"]),
        x_scale(call["x_scale"].row<float>(0)),
        mean(call["mean"].row<float>(0)),
        rstd(call["rstd"].row<float>(0)),
        coder(call) {}

  __host__ __device__ bool assume_dense(Type type) {
    return all(in.assume_dense(type), beta.assume(weight_type_for(type)), residual_out.assume(type),
               coder.y.assume(kCoded ? Type::u8 : type));
  }

  NormInputs in;
  Tensor beta;
  Tensor residual_out;
  const float* x_scale;  // where x is codes
  float* mean;
  float* rstd;
  Coder coder;
};

// A kernel that writes codes needs more registers than a block of 1024 threads leaves it.
constexpr int threads_for(bool coded) { return coded ? 768 : 1024; }

template <class Share, bool kCoded>
__global__ void __launch_bounds__(threads_for(kCoded), 1) norm_kernel(Arguments<kCoded> a) {
  const NormInputs& in = a.in;
  const Share share(a, in.cols);
  // The norm of codes is that of their values, if eps is counted in codes too.
  const bool takes_codes = kCoded && in.x.bytes == 1;
  const float eps = takes_codes ? in.eps / *a.x_scale / *a.x_scale : in.eps;
  const int64_t row = group_index();
  if (row >= in.rows) return;
  share.prefetch(in.residual, row);
  const auto x = read_row(share, in.x, row, [&](const Bits& bits, Place at) {
    return takes_codes ? unpack_integers(bits, in.x.type) : input_chunk(in, row, bits, at);
  });
  if (!takes_codes && a.residual_out)
    share.each_inside([&](int step, Place at) { store(a.residual_out, row, at, x(step, at)); });
  const Statistics statistics = statistics_of(share, x, in.centred, eps);
  if (threadIdx.x == 0 && a.mean != nullptr) a.mean[row] = statistics.mean + statistics.rest;
  if (threadIdx.x == 0 && a.rstd != nullptr) a.rstd[row] = statistics.rstd;

  const auto y = [&](int step, Place at) {
    const Chunk chunk = x(step, at);
    const Chunk gain = gain_chunk(in, at);
    const Chunk beta = weight_chunk(in, a.beta, at);
    return chunk_of([&](int i) { return statistics.xhat(chunk[i]) * gain[i] + beta[i]; });
  };
  if constexpr (kCoded) {
    write_codes<__NV_SATFINITE>(a.coder, share, row, hold(share, y));
  } else {
    share.each_inside([&](int step, Place at) { store(a.coder.y, row, at, y(step, at)); });
  }
}

using CodedShares =
    Shares<Share<4, Type::f32>, Share<4, Type::bf16>, Share<4, Type::f16>, Share<4, Type::u8>, Share<2>, Share<0>>;

template <bool kCoded>
class Norm : public Kernel {
 public:
  explicit Norm(const Call& call)
      : arguments_(call),
        scaler_(call),
        launch_(choose(std::conditional_t<kCoded, CodedShares, FloatShares<4>>(), call, arguments_,
                       {threads_for(kCoded)}, []<class Share>(Share*) { return norm_kernel<Share, kCoded>; })) {}

  void run() override { scaler_.run(launch_, arguments_); }

 private:
  Arguments<kCoded> arguments_;
  Scaler scaler_;
  Launch<Arguments<kCoded>> launch_;
};

}  // namespace

std::unique_ptr<Kernel> norm(const Call& call) {
  return bytes_of(call["y"].type) == 1 ? make<Norm<true>>(call) : make<Norm<false>>(call);
}

}  // namespace impls::cuda
