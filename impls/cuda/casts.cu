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
  Tensor x;
  Coder coder;
  int64_t rows;
  int64_t cols;
};

template <int kHeld, __nv_saturation_t kOverflow>
__global__ void __launch_bounds__(kThreads) quantize_kernel(QuantizeArguments a) {
  const Share<kHeld> share{a.cols};
  float amax = 0;
  for (int64_t row = first_row(); row < a.rows; row += row_step()) {
    if constexpr (kHeld > 0) {
      write_codes<kOverflow>(a.coder, share, row, read_row(share, a.x, row), amax);
    } else {
      const auto values = [&](int /*step*/, Place at) {
        if (a.x.type != Type::f64) return load(a.x, row, at);
        return chunk_of([&](int i) { return i < at.count ? narrow_to_odd(a.x.at<double>(row, at.col)[i]) : 0; });
      };
      write_codes<kOverflow>(a.coder, share, row, values, amax);
    }
  }
  merge_amax(a.coder, amax);
}

class Quantize : public Kernel {
 public:
  explicit Quantize(const Call& call)
      : plan_(call, kThreads, 2), scaler_(call), arguments_{Tensor(call["x"]), Coder(call), call.rows, call.cols} {
    // The rare forms all take the general path.
    if (call.text("saturate") == "false") {
      kernel_ = quantize_kernel<0, __NV_NOSAT>;
    } else if (plan_.held == 0 || call.dtype == Type::f64) {
      kernel_ = quantize_kernel<0, __NV_SATFINITE>;
    }
  }

  void run() override { scaler_.run(plan_, kernel_, arguments_); }

 private:
  Plan plan_;
  Scaler scaler_;
  QuantizeArguments arguments_;
  void (*kernel_)(QuantizeArguments) = quantize_kernel<2, __NV_SATFINITE>;
};

struct DequantizeArguments {
  Tensor x;
  Tensor scale;
  Tensor y;
  Scaling scaling;
  int64_t rows;
  int64_t cols;
};

__global__ void __launch_bounds__(kThreads) dequantize_kernel(DequantizeArguments a) {
  for (int64_t row = first_row(); row < a.rows; row += row_step()) {
    Share<0>{a.cols}.each([&](int /*step*/, Place at) {
      const Chunk codes = unpack_codes(fetch(a.x, row, at), a.x.type);
      const float scale = a.scaling == Scaling::mx ? block_scale(*a.scale.at<uint8_t>(row, at.col / kMxBlock))
                                                   : *a.scale.at<float>(a.scaling == Scaling::per_row ? row : 0);
      store(a.y, row, at, chunk_of([&](int i) { return codes[i] * scale; }));
    });
  }
}

class Dequantize : public Kernel {
 public:
  explicit Dequantize(const Call& call)
      : plan_(call, kThreads, 2),
        arguments_{Tensor(call["x"]), Tensor(call["scale"]), Tensor(call["y"]), scaling_of(call), call.rows,
                   call.cols} {}

  void run() override { plan_.launch(dequantize_kernel, arguments_); }

 private:
  Plan plan_;
  DequantizeArguments arguments_;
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

void Scaler::next_scale(const Plan& plan) const { plan.with(1, kWarp).launch(next_scale_kernel, arguments_); }

std::unique_ptr<Kernel> quantize(const Call& call) { return make<Quantize>(call); }
std::unique_ptr<Kernel> dequantize(const Call& call) { return make<Dequantize>(call); }

}  // namespace impls::cuda
