// The option `groups` cuts a row into pieces that are normalized apart. A group of threads takes a piece as it would a
// row.
#include "cuda/activation.cuh"
#include "cuda/column_sums.cuh"
#include "cuda/kernels.h"
#include "cuda/normalizer.cuh"

namespace impls::cuda {
namespace {

constexpr int kThreads = 512;

struct Arguments {
  explicit Arguments(const Call& call)
      : rows(call.rows),
        pieces(static_cast<int64_t>(call.number("groups"))),
        width(call.cols / pieces),
        x(in_pieces(call["x"])),
        gate(in_pieces(call["gate"])),
        gamma(in_pieces(call["gamma"])),
        y(in_pieces(call[call["dy"] ? "dy" : "y"])),
        dx(in_pieces(call["dx"])),
        dgate(in_pieces(call["dgate"])),
        rstd(call["rstd"].row<float>(0)),
        eps(static_cast<float>(call.number("eps"))),
        before(call.text("gated") == "before"),
        is_silu(call.text("activation") == "silu") {}

  [[nodiscard]] Tensor in_pieces(const View& view) const {
    Tensor tensor(view);
    tensor.aligned = tensor.aligned && (pieces == 1 || width % kChunk == 0);
    return tensor;
  }

  __host__ __device__ bool assume_dense(Type type) {
    return all(x.assume(type), gate.assume(type), gamma.assume(type), y.assume(type), dx.assume(type),
               dgate.assume(type), dgamma_parts.assume(Type::f32));
  }

  int64_t rows;
  int64_t pieces;
  int64_t width;
  Tensor x;
  Tensor gate;
  Tensor gamma;
  Tensor y;  // or dy
  Tensor dx;
  Tensor dgate;
  Tensor dgamma_parts;
  float* rstd;  // null if it is not asked for, or is recomputed
  float eps;
  bool before;
  bool is_silu;
};

// Makes them start at this column.
template <class... Tensors>
STEP void skip(int64_t cols, Tensors&... tensors) {
  ((tensors.data += cols * tensors.bytes), ...);
}

STEP Activated opening_of(const Arguments& a, int64_t row, Place at) {
  const Chunk gate = load(a.gate, row, at);
  const Activated rising = sigmoid(gate);
  return a.is_silu ? times(gate, rising) : rising;
}

STEP Chunk product(const Chunk& a, const Chunk& b) {
  return chunk_of([&](int i) { return a[i] * b[i]; });
}

// What is normalized.
template <bool kKeep, class Share>
STEP auto gated_row(const Arguments& a, Share share, int64_t row) {
  return read_row<kKeep>(share, a.x, row, [&a, row](const Bits& bits, Place at) {
    const Chunk x = unpack(bits, a.x.type);
    return a.before ? product(x, opening_of(a, row, at).value) : x;
  });
}

template <class Share>
__global__ void __launch_bounds__(kThreads) gated_kernel(Arguments a) {
  const Share share(a, a.width);
  const int64_t row = group_index() / a.pieces;
  if (row >= a.rows) return;
  skip(group_index() % a.pieces * a.width, a.x, a.gate, a.gamma, a.y);
  share.prefetch(a.gate, row);
  const auto h = gated_row<true>(a, share, row);
  const float rstd = statistics_of(share, h, false, a.eps).rstd;
  if (threadIdx.x == 0 && a.rstd != nullptr) a.rstd[group_index()] = rstd;
  share.each_inside([&](int step, Place at) {
    const Chunk hs = h(step, at);
    const Chunk y = product(chunk_of([&](int i) { return hs[i] * rstd; }), load(a.gamma, 0, at));
    store(a.y, row, at, a.before ? y : product(y, opening_of(a, row, at).value));
  });
}

// What both passes over a row start from.
struct Terms {
  __device__ __forceinline__ Terms(const Arguments& a, int64_t row, Place at, float rstd)
      : x(load(a.x, row, at)), dy(load(a.y, row, at)), gamma(load(a.gamma, 0, at)), opening(opening_of(a, row, at)) {
    xhat = chunk_of([&](int i) { return (a.before ? x[i] * opening.value[i] : x[i]) * rstd; });
    dnorm = a.before ? dy : product(dy, opening.value);
  }

  Chunk x;
  Chunk dy;
  Chunk gamma;
  Activated opening;
  Chunk xhat;
  Chunk dnorm;  // the gradient of xhat gamma
};

// A group keeps to one piece, so that its part of dgamma can stay in registers. That leaves no room for three inputs,
// so the second pass takes them from the cache.
template <class Share>
__global__ void __launch_bounds__(kThreads, 1) gated_backward_kernel(Arguments a) {
  const Share share(a, a.width);
  const int64_t parts = group_count() / a.pieces;
  const int64_t piece = group_index() % a.pieces;
  if (group_index() >= parts * a.pieces) return;
  skip(piece * a.width, a.x, a.gate, a.gamma, a.y, a.dx, a.dgate);
  ColumnSum<Share> dgamma(share, a.dgamma_parts);
  for (int64_t row = group_index() / a.pieces; row < a.rows; row += parts) {
    if (row + parts < a.rows) {
      share.prefetch(a.x, row + parts);
      share.prefetch(a.gate, row + parts);
      share.prefetch(a.y, row + parts);
    }
    const float rstd = a.rstd != nullptr ? a.rstd[row * a.pieces + piece]
                                         : statistics_of(share, gated_row<false>(a, share, row), false, a.eps).rstd;
    const float total = share.sum([&](int step, Place at) {
      const Terms t(a, row, at, rstd);
      const Chunk terms = product(t.dnorm, t.xhat);
      dgamma.add(step, at, terms);
      return product(terms, t.gamma);
    });
    const float c2 = total / static_cast<float>(a.width);
    share.each_inside([&](int /*step*/, Place at) {
      const Terms t(a, row, at, rstd);
      const Chunk dh = chunk_of([&](int i) { return rstd * (t.dnorm[i] * t.gamma[i] - t.xhat[i] * c2); });
      const Chunk dopening = a.before ? product(dh, t.x) : product(t.dy, product(t.xhat, t.gamma));
      store(a.dx, row, at, a.before ? product(dh, t.opening.value) : dh);
      store(a.dgate, row, at, product(dopening, t.opening.slope));
    });
  }
  dgamma.finish();
}

// The call as if each piece were a row.
Call in_pieces(Call call, const Arguments& a) {
  call.rows *= a.pieces;
  call.cols = a.width;
  return call;
}

class GatedNorm : public Kernel {
 public:
  explicit GatedNorm(const Call& call)
      : arguments_(call),
        launch_(choose(FewShares<4>(), in_pieces(call, arguments_), arguments_, {kThreads},
                       []<class Share>(Share*) { return gated_kernel<Share>; })) {}

  void run() override { launch_(arguments_); }

 private:
  Arguments arguments_;
  Launch<Arguments> launch_;
};

class GatedNormBackward : public Kernel {
 public:
  explicit GatedNormBackward(const Call& call)
      : arguments_(call),
        launch_(choose(Bf16Shares<2>(), in_pieces(call, arguments_), arguments_,
                       {kThreads, kThreads, arguments_.pieces},
                       []<class Share>(Share*) { return gated_backward_kernel<Share>; })),
        joiner_(call, launch_.groups(), arguments_.pieces) {
    arguments_.dgamma_parts = joiner_.dgamma_parts();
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

std::unique_ptr<Kernel> gated_rms_norm(const Call& call) {
  return call["dy"] ? make<GatedNormBackward>(call) : make<GatedNorm>(call);
}

}  // namespace impls::cuda
