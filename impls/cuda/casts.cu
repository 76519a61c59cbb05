#include "cuda/coder.cuh"
#include "cuda/kernels.h"

namespace impls::cuda {
namespace {

constexpr int kThreads = 512;

// One warp: the scale that follows from amax, and for delayed scaling the new history.
__global__ void next_scale_kernel(Scaler::Arguments a) {
  float chosen = *a.amax;
  for (int64_t i = threadIdx.x; i < a.length; i += kWarp) {
    const float entry = i == 0 ? *a.amax : a.history[i - 1];
    a.history_out[i] = entry;
    if (!a.from_newest) chosen = fmaxf(chosen, entry);
  }
  chosen = across_lanes(chosen, Larger());
  if (threadIdx.x == 0) *a.scale = tensor_scale(chosen, a.codes, a.history != nullptr ? *a.old_scale : 1, a.margin);
}

struct QuantizeArguments {
  __host__ __device__ bool assume_dense(Type type) { return all(x.assume(type), coder.y.assume(Type::u8)); }

  Tensor x;
  Coder coder;
  int64_t rows;
  int64_t cols;
};

template <class Share, __nv_saturation_t kOverflow>
__global__ void __launch_bounds__(kThreads) quantize_kernel(QuantizeArguments a) {
  const Share share(a, a.cols);
  const int64_t row = group_index();
  if (row >= a.rows) return;
  if constexpr (Share::kHeld > 0) {
    write_codes<kOverflow>(a.coder, share, row, read_row(share, a.x, row));
  } else {
    const auto values = [&](int /*step*/, Place at) {
      if (a.x.type != Type::f64) return load(a.x, row, at);
      return chunk_of([&](int i) { return i < at.count ? narrow_to_odd(a.x.at<double>(row, at.col)[i]) : 0; });
    };
    write_codes<kOverflow>(a.coder, share, row, values);
  }
}

class Quantize : public Kernel {
 public:
  explicit Quantize(const Call& call)
      : arguments_{Tensor(call["x"]), Coder(call), call.rows, call.cols}, scaler_(call), launch_(launch_for(call)) {}

  void run() override { scaler_.run(launch_, arguments_); }

 private:
  // The rare forms all take the general path.
  [[nodiscard]] Launch<QuantizeArguments> launch_for(const Call& call) const {
    if (call.text("saturate") == "false")
      return launch_for_rows(call, quantize_kernel<Share<0>, __NV_NOSAT>, 0, {kThreads});
    if (call.dtype == Type::f64) return launch_for_rows(call, quantize_kernel<Share<0>, __NV_SATFINITE>, 0, {kThreads});
    return choose(FloatShares<4>(), call, arguments_, {kThreads},
                  []<class Share>(Share*) { return quantize_kernel<Share, __NV_SATFINITE>; });
  }

  QuantizeArguments arguments_;
  Scaler scaler_;
  Launch<QuantizeArguments> launch_;
};

struct DequantizeArguments {
  __host__ __device__ bool assume_dense(Type type) { return all(x.assume(Type::u8), y.assume(type)); }

  Tensor x;
  Tensor scale;
  Tensor y;
  Scaling scaling;
  int shift;
  float zero;
  int64_t rows;
  int64_t cols;
};

template <class Share>
__global__ void __launch_bounds__(kThreads) dequantize_kernel(DequantizeArguments a) {
  const Share share(a, a.cols);
  const int64_t row = group_index();
  if (row >= a.rows) return;
  const auto x = read_row(share, a.x, row,
                          [&](const Bits& bits, Place) { return unpack_codes<Share::kHeld == 0>(bits, a.x.type); });
  share.each_inside([&](int step, Place at) {
    const Chunk codes = x(step, at);
    const int64_t group = a.shift == 0 ? 0 : at.col >> a.shift;
    const float scale = a.scaling == Scaling::mx ? block_scale(*a.scale.at<uint8_t>(row, group))
                                                 : *a.scale.at<float>(a.scaling == Scaling::given ? 0 : row, group);
    store(a.y, row, at, chunk_of([&](int i) { return (codes[i] - a.zero) * scale; }));
  });
}

class Dequantize : public Kernel {
 public:
  explicit Dequantize(const Call& call)
      : arguments_{Tensor(call["x"]), Tensor(call["scale"]),
                   Tensor(call["y"]), scaling_of(call),
                   group_shift(call), static_cast<float>(call.number("x_zero")),
                   call.rows,         call.cols},
        launch_(choose(FloatShares<4>(), call, arguments_, {kThreads},
                       []<class Share>(Share*) { return dequantize_kernel<Share>; })) {}

  void run() override { launch_(arguments_); }

 private:
  DequantizeArguments arguments_;
  Launch<DequantizeArguments> launch_;
};

}  // namespace

Scaler::Scaler(const Call& call)
    : arguments_{call["amax"].row<float>(0),
                 call["history"].row<float>(0),
                 call["history_out"].row<float>(0),
                 call["history"].cols,
                 call["scale"].row<float>(0),
                 call[call["history"] ? "scale_out" : "scale"].row<float>(0),
                 call["y"].type,
                 static_cast<int>(call.number("margin")),
                 call.text("amax_from") == "newest"} {}

void Scaler::next_scale(cudaStream_t stream) const {
  Launch<Arguments>{next_scale_kernel, 1, kWarp, stream}(arguments_);
}

std::unique_ptr<Kernel> quantize(const Call& call) { return make<Quantize>(call); }
std::unique_ptr<Kernel> dequantize(const Call& call) { return make<Dequantize>(call); }

}  // namespace impls::cuda
