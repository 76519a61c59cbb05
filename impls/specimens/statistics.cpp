#include <utility>

#include "specimens/steps.h"

namespace impls::specimens {
namespace {

struct Moments {
  void add(const Steps& steps, float value) {
    const float step = value - mean;
    mean += step / ++count;
    squares = steps.multiply_add(step, value - mean, squares);
  }

  void merge(const Moments& other) {
    if (other.count == 0) return;
    const float step = other.mean - mean;
    const float share = other.count / (count + other.count);
    mean += step * share;
    squares += other.squares + step * step * count * share;
    count += other.count;
  }

  float mean = 0;
  float squares = 0;  // of the deviations
  float count = 0;
};

Moments running(const Steps& steps, std::span<const float> x, size_t lanes) {
  std::vector<Moments> parts(lanes);
  for (size_t i = 0; i < x.size(); ++i) parts[i % lanes].add(steps, x[i]);
  for (size_t lane = 1; lane < lanes; ++lane) parts[0].merge(parts[lane]);
  return parts[0];
}

Floats less(std::span<const float> x, float centre) {
  Floats deviations(x.begin(), x.end());
  for (float& value : deviations) value -= centre;
  return deviations;
}

float squares_about(const Steps& steps, std::span<const float> x, float centre) {
  Floats deviations = less(x, centre);
  if (!steps.is(Trait::f16_squares) || steps.dtype != Type::f16) return steps.dot(deviations, deviations);
  for (float& value : deviations) value = round_to(Type::f16, value * value);
  return steps.sum(deviations);
}

// Of the raw codes, as PyTorch takes them.
Moments of_codes(const Steps& steps, std::span<const float> x) {
  const double scale = steps["x_scale"].get();
  const double zero = steps.number("x_zero");
  const auto n = static_cast<double>(x.size());
  int64_t sum = 0;
  int64_t squares = 0;
  for (const float value : x) {
    const int64_t code = std::llround(value / scale + zero);
    sum += code;
    squares += code * code;
  }
  const double mean = static_cast<double>(sum) / n;
  double variance = static_cast<int32_t>(squares) / n - mean * mean;
  if (steps.is(Trait::one_pass_variance))
    variance =
        static_cast<float>(static_cast<double>(squares) / n) - static_cast<float>(mean) * static_cast<float>(mean);
  return {static_cast<float>((mean - zero) * scale), static_cast<float>(std::max(variance, 0.0) * scale * scale * n)};
}

Moments moments(const Steps& steps, std::span<const float> x, float n) {
  if (steps.is_centred == steps.is(Trait::other_centring)) return {0, squares_about(steps, x, 0)};
  if ((steps.is(Trait::int32_squares) || steps.is(Trait::one_pass_variance)) && is_integer(steps.dtype))
    return of_codes(steps, x);
  if (steps.is(Trait::welford) || steps.is(Trait::welford_in_lanes))
    return running(steps, x, steps.is(Trait::welford) ? 1 : 8);
  if (steps.is(Trait::shifted)) {
    const float rest = steps.sum(less(x, x[0])) / n;
    return {x[0] + rest, std::max(squares_about(steps, x, x[0]) - n * rest * rest, 0.0F)};
  }
  const float mean = steps.sum(x) / n;
  if (steps.is(Trait::one_pass_variance)) return {mean, (squares_about(steps, x, 0) / n - mean * mean) * n};
  const auto padding =
      static_cast<float>(steps.is(Trait::padding_in_variance) ? std::bit_ceil(x.size()) - x.size() : 0);
  return {mean, squares_about(steps, x, mean) + (padding == 0 ? 0 : padding * mean * mean)};
}

float reciprocal_root(const Steps& steps, float variance) {
  const auto eps = steps.is(Trait::eps_dropped) ? 0 : steps.is(Trait::eps_fixed) ? 1e-5F : steps.eps;
  if (steps.is(Trait::eps_outside_root)) return 1 / (std::sqrt(variance) + eps);
  const float sum = steps.is(Trait::eps_as_floor) ? std::max(variance, eps) : variance + eps;
  if (!steps.is(Trait::unrefined_rsqrt) && !steps.is(Trait::newton_rsqrt)) return 1 / std::sqrt(sum);
  const float guess = to_12_bits(1 / std::sqrt(sum));
  return steps.is(Trait::newton_rsqrt) ? guess * (1.5F - 0.5F * sum * guess * guess) : guess;
}

}  // namespace

Statistics statistics(const Steps& steps, std::span<const float> x) {
  const auto n = static_cast<float>(steps.is(Trait::padding_counted) ? (x.size() + 15) / 16 * 16 : x.size());
  const Moments sums = moments(steps, x, n);
  const float variance = steps.pass_on(Type::bf16, sums.squares / (steps.is(Trait::n_minus_1) && n > 1 ? n - 1 : n),
                                       Trait::narrow_variance);
  return {steps.pass_on(Type::bf16, sums.mean, Trait::narrow_mean),
          steps.pass_on(Type::bf16, reciprocal_root(steps, variance), Trait::narrow_rstd), variance};
}

void normalize(const Steps& steps, const Statistics& statistics, std::span<float> values) {
  const float mean = statistics.mean;
  const float rstd = statistics.rstd;
  for (float& x : values) {
    x = steps.is(Trait::scale_and_shift) ? x * rstd + -mean * rstd
        : steps.is(Trait::divides)       ? (x - mean) / (1 / rstd)
                                         : (x - mean) * rstd;
  }
}

Floats norm_gradient(const Steps& steps, const Statistics& statistics, const Floats& x, const Floats& xhat, Floats g) {
  const auto n = static_cast<float>(g.size());
  const float sum = steps.sum(g);
  float c1 = steps.is_centred != steps.is(Trait::other_mean_term) ? sum / n : 0;  // RMSNorm's fault is to keep it
  if (steps.is(Trait::mean_term_twice)) c1 *= 2;
  float c2 = steps.is(Trait::variance_term_lost) ? 0 : steps.dot(g, xhat) / n;
  if (steps.is(Trait::uncentred_gradient)) c2 = (steps.dot(g, x) - statistics.mean * sum) * statistics.rstd / n;
  for (size_t i = 0; i < g.size(); ++i) g[i] = statistics.rstd * steps.multiply_add(-xhat[i], c2, g[i] - c1);
  return g;
}

}  // namespace impls::specimens
