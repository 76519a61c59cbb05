#include "cuda/coder.cuh"
#include "cuda/kernels.h"
#include "cuda/normalizer.cuh"

namespace impls::cuda {
namespace {

// A kernel that writes codes needs more registers than a block of 1024 threads leaves it.
constexpr int threads_for(bool coded) { return coded ? 512 : 1024; }

struct Arguments {
  NormInputs in;
  Tensor beta;
  Tensor residual_out;
  const float* x_scale;  // where x is codes
  float* mean;
  float* rstd;
  Coder coder;
};

template <int kHeld, bool kCoded>
__global__ void __launch_bounds__(threads_for(kCoded), 1) norm_kernel(Arguments a) {
  const NormInputs& in = a.in;
  const Share<kHeld> share{in.cols};
  // The norm of codes is that of their values, if eps is counted in codes too.
  const bool takes_codes = kCoded && a.x_scale != nullptr;
  const float eps = takes_codes ? in.eps / *a.x_scale / *a.x_scale : in.eps;
  float amax = 0;
  for (int64_t row = first_row(); row < in.rows; row += row_step()) {
    const auto x = read_row(share, in.x, row, [&](const Bits& bits, Place at) {
      return takes_codes ? unpack_codes(bits, in.x.type) : input_chunk(in, row, bits, at);
    });
    if (a.residual_out) share.each([&](int step, Place at) { store(a.residual_out, row, at, x(step, at)); });
    const Statistics statistics = statistics_of(share, x, in.centred, eps);
    if (threadIdx.x == 0 && a.mean != nullptr) a.mean[row] = statistics.mean + statistics.rest;
    if (threadIdx.x == 0 && a.rstd != nullptr) a.rstd[row] = statistics.rstd;

    const auto y = [&](int step, Place at) {
      const Chunk chunk = x(step, at);
      const Chunk gain = gain_chunk(in, at);
      const Chunk beta = weight_chunk(in, a.beta, at, 0);
      return chunk_of([&](int i) { return statistics.xhat(chunk[i]) * gain[i] + beta[i]; });
    };
    if constexpr (kCoded) {
      write_codes<__NV_SATFINITE>(a.coder, share, row, y, amax);
    } else {
      share.each([&](int step, Place at) { store(a.coder.y, row, at, y(step, at)); });
    }
  }
  if constexpr (kCoded) merge_amax(a.coder, amax);
}

template <bool kCoded>
class Norm : public Kernel {
 public:
  explicit Norm(const Call& call)
      : plan_(call, threads_for(kCoded), kCoded ? 4 : 2),
        scaler_(call),
        arguments_{NormInputs(call),
                   Tensor(call["beta"]),
                   Tensor(call["residual_out"]),
                   call["x_scale"].row<float>(0),
                   call["mean"].row<float>(0),
                   call["rstd"].row<float>(0),
                   Coder(call)} {}

  void run() override {
    auto* kernel = plan_.held == 0 ? norm_kernel<0, kCoded> : norm_kernel<2, kCoded>;
    scaler_.run(plan_, plan_.held == 4 ? norm_kernel<4, true> : kernel, arguments_);
  }

 private:
  Plan plan_;
  Scaler scaler_;
  Arguments arguments_;
};

}  // namespace

std::unique_ptr<Kernel> norm(const Call& call) {
  return bytes_of(call["y"].type) == 1 ? make<Norm<true>>(call) : make<Norm<false>>(call);
}

}  // namespace impls::cuda
