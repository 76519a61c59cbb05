// The statistics are those of the raw codes: the zero point cancels, and the scale goes into rstd.
#include "cpu/kernels.h"
#include "cpu/normalizer.h"
#include "cpu/team.h"

namespace impls::cpu {
namespace {

// n sum(q^2) - sum(q)^2 is exact in integers, so nothing cancels.
Moments integer_moments(const TypedRoutines& routines, const void* x, size_t n) {
  __extension__ using Wide = __int128;
  const auto [sum, squares] = routines.code_sums(x, n);
  const auto count = static_cast<double>(n);
  const double mean = static_cast<double>(sum) / count;
  const Wide spread = static_cast<Wide>(n) * squares - static_cast<Wide>(sum) * sum;
  const auto rounded = static_cast<float>(mean);
  return {rounded, static_cast<float>(mean - rounded), static_cast<double>(spread) / (count * count)};
}

Moments float_moments(const TypedRoutines& routines, const void* x, size_t n) {
  const SumPair sums = routines.sums(x, n);
  return moments_of(routines, x, n, sums.first / static_cast<double>(n), sums.second / static_cast<double>(n));
}

template <auto kMoments>
class QuantizedLayerNorm : public Kernel {
 public:
  explicit QuantizedLayerNorm(const Call& call)
      : team_(call.threads, call.rows * call.cols),
        routines_(call.context<Routines>()[call.dtype]),
        weights_(call),
        x_(call["x"]),
        x_scale_(call["x_scale"]),
        y_scale_(call["y_scale"]),
        y_(call["y"], {.zero = static_cast<float>(call.number("y_zero"))}),
        eps_(call.number("eps")) {}

  void run() override {
    weights_.load(1 / y_scale_.get());
    const double eps_in_codes = eps_ / x_scale_.get() / x_scale_.get();
    team_.for_each(x_.rows, [&](int /*worker*/, int64_t row) {
      const Moments moments = kMoments(routines_, x_.row(row), x_.cols);
      // On a constant row every deviation is zero, whatever rstd is.
      const auto rstd = static_cast<float>(moments.variance > 0 ? 1 / std::sqrt(moments.variance + eps_in_codes) : 0);
      const Normalizing how{{moments.mean, moments.rest, rstd}, weights_.gain, weights_.beta, next_row(x_, row)};
      routines_.normalize(x_.row(row), x_.cols, how, y_[row]);
    });
  }

 private:
  Team team_;
  const TypedRoutines& routines_;
  Weights weights_;
  View x_;
  View x_scale_;
  View y_scale_;
  Destination y_;
  double eps_;
};

}  // namespace

std::unique_ptr<Kernel> quantized_layer_norm(const Call& call) {
  return make<QuantizedLayerNorm<integer_moments>>(call);
}

std::unique_ptr<Kernel> quantized_layer_norm_with_float_sums(const Call& call) {
  return make<QuantizedLayerNorm<float_moments>>(call);
}

}  // namespace impls::cpu
