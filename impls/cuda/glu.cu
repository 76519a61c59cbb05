// No element needs another, so no row is held. A scale for each row takes a second pass over it.
#include "cuda/activation.cuh"
#include "cuda/coder.cuh"
#include "cuda/kernels.h"

namespace impls::cuda {
namespace {

constexpr int kThreads = 512;

enum class Activation { silu, gelu, gelu_tanh };

template <bool kCoded>
struct Arguments {
  explicit Arguments(const Call& call)
      : gate(call["gate"]),
        up(call["up"]),
        dy(call["dy"]),
        dgate(call["dgate"]),
        dup(call["dup"]),
        coder(call),
        activation(call.text("activation") == "silu"   ? Activation::silu
                   : call.text("activation") == "gelu" ? Activation::gelu
                                                       : Activation::gelu_tanh),
        rows(call.rows),
        cols(call.cols) {}

  __host__ __device__ bool assume_dense(Type type) {
    return all(gate.assume(type), up.assume(type), dy.assume(type), dgate.assume(type), dup.assume(type),
               coder.y.assume(kCoded ? Type::u8 : type));
  }

  Tensor gate;
  Tensor up;
  Tensor dy;
  Tensor dgate;
  Tensor dup;
  Coder coder;
  Activation activation;
  int64_t rows;
  int64_t cols;
};

STEP Activated activated(Activation activation, const Chunk& x) {
  if (activation == Activation::silu) return times(x, sigmoid(x));
  return times(x, activation == Activation::gelu ? normal_distribution(x) : tanh_distribution(x));
}

template <class Share, bool kCoded>
__global__ void __launch_bounds__(kThreads) glu_kernel(Arguments<kCoded> a) {
  const Share share(a, a.cols);
  const int64_t row = group_index();
  if (row >= a.rows) return;
  const auto y = [&](int /*step*/, Place at) {
    const Chunk up = load(a.up, row, at);
    const Chunk opening = activated(a.activation, load(a.gate, row, at)).value;
    return chunk_of([&](int i) { return opening[i] * up[i]; });
  };
  if constexpr (kCoded) {
    write_codes<__NV_SATFINITE>(a.coder, share, row, y);
  } else {
    share.each_inside([&](int step, Place at) { store(a.coder.y, row, at, y(step, at)); });
  }
}

template <class Share>
__global__ void __launch_bounds__(kThreads) glu_backward_kernel(Arguments<false> a) {
  const Share share(a, a.cols);
  const int64_t row = group_index();
  if (row >= a.rows) return;
  share.each_inside([&](int /*step*/, Place at) {
    const Chunk up = load(a.up, row, at);
    const Chunk dy = load(a.dy, row, at);
    const Activated opening = activated(a.activation, load(a.gate, row, at));
    store(a.dgate, row, at, chunk_of([&](int i) { return dy[i] * up[i] * opening.slope[i]; }));
    store(a.dup, row, at, chunk_of([&](int i) { return dy[i] * opening.value[i]; }));
  });
}

Launch<Arguments<true>> launch_for(const Call& call, const Arguments<true>& a) {
  return choose(Bf16Shares<0>(), call, a, {kThreads}, []<class Share>(Share*) { return glu_kernel<Share, true>; });
}

Launch<Arguments<false>> launch_for(const Call& call, const Arguments<false>& a) {
  return choose(FewShares<0>(), call, a, {kThreads},
                [&]<class Share>(Share*) { return a.dy ? glu_backward_kernel<Share> : glu_kernel<Share, false>; });
}

template <bool kCoded>
class Glu : public Kernel {
 public:
  explicit Glu(const Call& call) : arguments_(call), scaler_(call), launch_(launch_for(call, arguments_)) {}

  void run() override { scaler_.run(launch_, arguments_); }

 private:
  Arguments<kCoded> arguments_;
  Scaler scaler_;
  Launch<Arguments<kCoded>> launch_;
};

}  // namespace

std::unique_ptr<Kernel> glu(const Call& call) {
  return bytes_of(call["y"].type) == 1 ? make<Glu<true>>(call) : make<Glu<false>>(call);
}

}  // namespace impls::cuda
