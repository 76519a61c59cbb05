#include "cuda/kernels.h"
#include "cuda/partition.cuh"

namespace impls::cuda {
namespace {

constexpr int kThreads = 512;

struct Arguments {
  explicit Arguments(const Call& call)
      : x(call["x"]),
        mask(call["mask"]),
        y(call["y"]),
        dy(call["dy"]),
        dx(call["dx"]),
        scale(static_cast<float>(call.number("scale"))),
        causal(call.flag("causal")),
        rows(call.rows),
        cols(call.cols) {}

  __host__ __device__ bool assume_dense(Type type) {
    return all(x.assume(type), mask.assume(type), y.assume(type), dy.assume(type), dx.assume(type));
  }

  Tensor x;
  Tensor mask;
  Tensor y;  // the output, or what the backward pass is given unless it recomputes
  Tensor dy;
  Tensor dx;
  float scale;
  bool causal;
  int64_t rows;
  int64_t cols;
};

// The row of y, before it is stored.
template <class Share>
STEP auto probabilities(const Arguments& a, Share share, int64_t row) {
  const int64_t last = a.causal ? row % a.cols : a.cols;
  share.prefetch(a.mask, row);
  const auto scores = read_row(share, a.x, row, [&a, row, last](const Bits& bits, Place at) {
    const Chunk x = unpack(bits, a.x.type);
    const Chunk mask = load(a.mask, row, {at.col, a.mask ? at.count : 0});
    return chunk_of([&](int i) { return at.col + i <= last ? x[i] * a.scale + mask[i] : -INFINITY; });
  });
  const float max = share.largest(-INFINITY, scores);
  const auto powers = hold(share, [=](int step, Place at) {
    const Chunk chunk = scores(step, at);
    return chunk_of([&](int i) { return expf(chunk[i] - max); });
  });
  return [powers, factor = 1 / share.sum(powers)](int step, Place at) {
    const Chunk chunk = powers(step, at);
    return chunk_of([&](int i) { return chunk[i] * factor; });
  };
}

template <class Share>
__global__ void __launch_bounds__(kThreads) softmax_kernel(Arguments a) {
  const Share share(a, a.cols);
  const int64_t row = group_index();
  if (row >= a.rows) return;
  const auto y = probabilities(a, share, row);
  share.each_inside([&](int step, Place at) { store(a.y, row, at, y(step, at)); });
}

// dx = scale y (dy - sum(dy y)). Beyond the diagonal of a causal row it is 0 even if that sum is NaN.
template <class Share, class Values>
STEP void write_gradient(const Arguments& a, Share share, int64_t row, const Values& y) {
  const int64_t last = a.causal ? row % a.cols : a.cols;
  const auto dy = read_row(share, a.dy, row);
  const float total = share.sum([&](int step, Place at) {
    const Chunk ys = y(step, at);
    const Chunk dys = dy(step, at);
    return chunk_of([&](int i) { return ys[i] * dys[i]; });
  });
  share.each_inside([&](int step, Place at) {
    const Chunk ys = y(step, at);
    const Chunk dys = dy(step, at);
    store(a.dx, row, at,
          chunk_of([&](int i) { return at.col + i <= last ? a.scale * (ys[i] * (dys[i] - total)) : 0; }));
  });
}

template <class Share, bool kSaved>
__global__ void __launch_bounds__(kThreads) softmax_backward_kernel(Arguments a) {
  const Share share(a, a.cols);
  const int64_t row = group_index();
  if (row >= a.rows) return;
  if constexpr (kSaved) {
    write_gradient(a, share, row, read_row(share, a.y, row));
  } else {
    write_gradient(a, share, row, probabilities(a, share, row));
  }
}

// Few callers recompute, so they all take the general path.
Launch<Arguments> launch_for(const Call& call, const Arguments& a) {
  if (a.dy && !a.y) return launch_for_rows(call, softmax_backward_kernel<Share<0>, false>, 0, {kThreads});
  return choose(FewShares<4>(), call, a, {kThreads}, [&]<class Share>(Share*) {
    return a.dy ? softmax_backward_kernel<Share, true> : softmax_kernel<Share>;
  });
}

class Softmax : public Kernel {
 public:
  explicit Softmax(const Call& call) : arguments_(call), launch_(launch_for(call, arguments_)) {}

  void run() override { launch_(arguments_); }

 private:
  Arguments arguments_;
  Launch<Arguments> launch_;
};

}  // namespace

std::unique_ptr<Kernel> softmax(const Call& call) { return make<Softmax>(call); }

}  // namespace impls::cuda
