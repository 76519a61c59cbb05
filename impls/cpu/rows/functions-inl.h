// The exponential, and the activations that are made of it.
#if defined(NORMCHECK_CPU_FUNCTIONS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NORMCHECK_CPU_FUNCTIONS_INL_H
#undef NORMCHECK_CPU_FUNCTIONS_INL_H
#else
#define NORMCHECK_CPU_FUNCTIONS_INL_H
#endif

#include <numbers>

#include "cpu/rows/convert-inl.h"
#include "cpu/rows/fused.h"

HWY_BEFORE_NAMESPACE();
namespace impls::cpu::HWY_NAMESPACE {

inline constexpr float kLeastExponent = -87.33F;  // below it, exp leaves the normal numbers

#if NORMCHECK_HAS_AVX512

// exp(x) is the result times 2^floor(k), within 2 ulp for |x| up to 89. Two vectors hold a table of 32 powers, which
// leaves so little to the polynomial that the chain of steps is half as long as without.
HWY_INLINE V exp_split(V x, V& k) {
  alignas(64) static constexpr std::array<float, 32> kPowers = {
      // 2^(i / 32)
      0x1.000000p+0F, 0x1.059B0Ep+0F, 0x1.0B5586p+0F, 0x1.11301Ep+0F, 0x1.172B84p+0F, 0x1.1D4874p+0F, 0x1.2387A6p+0F,
      0x1.29E9E0p+0F, 0x1.306FE0p+0F, 0x1.371A74p+0F, 0x1.3DEA64p+0F, 0x1.44E086p+0F, 0x1.4BFDAEp+0F, 0x1.5342B6p+0F,
      0x1.5AB07Ep+0F, 0x1.6247ECp+0F, 0x1.6A09E6p+0F, 0x1.71F75Ep+0F, 0x1.7A1148p+0F, 0x1.82589Ap+0F, 0x1.8ACE54p+0F,
      0x1.93737Cp+0F, 0x1.9C4918p+0F, 0x1.A5503Cp+0F, 0x1.AE89FAp+0F, 0x1.B7F770p+0F, 0x1.C199BEp+0F, 0x1.CB720Ep+0F,
      0x1.D5818Ep+0F, 0x1.DFC974p+0F, 0x1.EA4AFAp+0F, 0x1.F50766p+0F};
  // x = k log(2) + r. The addition rounds k to a multiple of 1/32, and leaves that in the low bits.
  constexpr float kShifter = 0x1.8p18F;
  const V shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kShifter));
  k = hn::Sub(shifted, splat(kShifter));
  // The rounding of log(2) costs |x| / 20 units of 2^-24, where that of x itself may have cost |x|.
  const V r = hn::NegMulAdd(k, splat(std::numbers::ln2_v<float>), x);
  const V power{
      _mm512_permutex2var_ps(_mm512_load_ps(kPowers.data()), bits_of(shifted).raw, _mm512_load_ps(&kPowers[16]))};
  // The minimax polynomial of degree 2 with p(0) = 1; it errs by 0.9 x 2^-24.
  return hn::MulAdd(hn::Mul(power, r), hn::MulAdd(r, splat(0.5F), splat(1.0000147F)), power);
}

// exp(x) for x <= 0. Unlike Highway's it keeps NaN.
HWY_INLINE V exp_up_to_one(V x) {
  V k;
  const V rest = exp_split(x, k);
  return V{_mm512_maskz_scalef_ps(_mm512_cmp_ps_mask(x.raw, splat(kLeastExponent).raw, _CMP_NLT_UQ), rest.raw, k.raw)};
}

HWY_INLINE V one_plus_exp(V x) {
  V k;
  const V rest = exp_split(x, k);
  return hn::Add(V{_mm512_maskz_scalef_ps(0xFFFF, rest.raw, k.raw)}, splat(1));
}

#else

// exp(x) is the result times `power_of_two`, within 2 ulp, for x from -87.34 on. From 88.38 to 89 that power is
// infinite.
HWY_INLINE V exp_split(V x, V& power_of_two) {
  // x = k log(2) + r. The addition rounds k, and leaves k + 127 in the low bits.
  constexpr float kShifter = 0x1.8p23F + 127;
  const V shifted = hn::MulAdd(x, splat(std::numbers::log2e_v<float>), splat(kShifter));
  const V k = hn::Sub(shifted, splat(kShifter));
  // NOLINTNEXTLINE(modernize-use-std-numbers): log(2) in two parts, the first so short that k times it is exact
  const V r = hn::NegMulAdd(k, splat(0x1.7F7D1Cp-20F), hn::NegMulAdd(k, splat(0x1.62E4p-1F), x));
  // The minimax polynomial of degree 5 with p(0) = 1; it errs by 1.6 x 2^-24.
  V p = hn::MulAdd(splat(0x1.0FA7D8p-7F), r, splat(0x1.573ADp-5F));
  p = hn::MulAdd(hn::MulAdd(p, r, splat(0x1.555A6Ep-3F)), r, splat(0x1.FFFDC4p-2F));
  power_of_two = from_bits(hn::ShiftLeft<23>(bits_of(shifted)));
  return hn::MulAdd(hn::MulAdd(p, r, splat(0x1.FFFFF6p-1F)), r, splat(1));
}

// exp(x) for x <= 0. Unlike Highway's it keeps NaN, and it leaves out the other half of the range.
HWY_INLINE V exp_up_to_one(V x) {
  V power_of_two;
  const V rest = exp_split(x, power_of_two);
  return hn::IfThenZeroElse(hn::Lt(x, splat(kLeastExponent)), hn::Mul(rest, power_of_two));
}

HWY_INLINE V one_plus_exp(V x) {
  V power_of_two;
  const V rest = exp_split(x, power_of_two);
  return hn::MulAdd(rest, power_of_two, splat(1));
}

#endif

// x / (1 + exp(z)), where z is NaN only if x is.
HWY_INLINE V over_one_plus_exp(V x, V z) {
  return hn::Div(x, one_plus_exp(hn::Min(hn::Max(z, splat(-87)), splat(88.9F))));
}

// exp(-|x|) cannot overflow, and gives the slope with no cancellation.
HWY_INLINE V sigmoid(V x, V& slope) {
  const V power = exp_up_to_one(hn::Or(x, splat(-0.0F)));
  const V larger = hn::Div(splat(1), hn::Add(splat(1), power));
  const V smaller = hn::Mul(power, larger);
  slope = hn::Mul(smaller, larger);
  return hn::IfThenElse(hn::Lt(x, splat(0)), smaller, larger);
}

// The normal distribution function. Its tail is exp(-x^2 / 2) times a polynomial in t = 1 / (1 + 0.318 |x|), which was
// fitted for the least absolute error: 2^-29, before any rounding.
HWY_INLINE V normal_cdf(V x, V& slope) {
  const V bell = exp_up_to_one(hn::Mul(hn::Mul(x, splat(-0.5F)), x));
  // NOLINTNEXTLINE(modernize-use-std-numbers): it is fitted, and near 1 / pi by chance
  const V t = hn::Div(splat(1), hn::MulAdd(hn::Abs(x), splat(0x1.45A1CAp-2F), splat(1)));
  V p = hn::MulAdd(hn::MulAdd(splat(0x1.7B4B5Cp-5F), t, splat(-0x1.FAF7Dp-3F)), t, splat(0x1.B8C57Ap-2F));
  p = hn::MulAdd(hn::MulAdd(p, t, splat(-0x1.84EFD8p-3F)), t, splat(0x1.D9693Ap-3F));
  p = hn::MulAdd(hn::MulAdd(p, t, splat(0x1.9A0296p-4F)), t, splat(0x1.091F58p-3F));
  const V tail = hn::Mul(hn::Mul(p, t), bell);
  slope = hn::Mul(bell, splat(0.39894228F));  // 1 / sqrt(2 pi)
  return hn::IfThenElse(hn::Lt(x, splat(0)), tail, hn::Sub(splat(1), tail));
}

// (1 + tanh z) / 2 = sigmoid 2z, so GELU's tanh form is x sigmoid(kLinear x + kCubic x^3).
inline constexpr double kLinear = 1.5957691216057308;  // 2 sqrt(2 / pi)
inline constexpr double kCubic = 0.044715 * kLinear;

// Each but the sigmoid is x times a function that rises from 0 to 1.
HWY_INLINE V activate(Activation kind, V x, V& slope) {
  V rise;
  if (kind <= Activation::silu) {
    rise = sigmoid(x, slope);
    if (kind == Activation::sigmoid) return rise;
  } else if (kind == Activation::gelu) {
    rise = normal_cdf(x, slope);
  } else {
    const V square = hn::Mul(x, x);
    rise = sigmoid(hn::Mul(x, hn::MulAdd(square, splat(kCubic), splat(kLinear))), slope);
    slope = hn::Mul(slope, hn::MulAdd(square, splat(3 * kCubic), splat(kLinear)));
  }
  slope = hn::MulAdd(x, slope, rise);
  return hn::Mul(x, rise);
}

// With no slope wanted there is a shorter way.
HWY_INLINE V activate(Activation kind, V x) {
  if (kind == Activation::silu) return over_one_plus_exp(x, hn::Neg(x));
  if (kind == Activation::gelu_tanh)
    return over_one_plus_exp(x, hn::Mul(x, hn::MulAdd(hn::Mul(x, x), splat(-kCubic), splat(-kLinear))));
  V unused;
  return kind == Activation::gelu ? hn::Mul(x, normal_cdf(x, unused)) : sigmoid(x, unused);
}

// Calls use(kind). The usual kind is then a constant, so that no loop tests it.
HWY_INLINE auto with_activation(Activation kind, auto use) {
  if constexpr (kIsTuned) {
    if (kind == Activation::silu) return use(std::integral_constant<Activation, Activation::silu>());
  }
  return use(kind);
}

}  // namespace impls::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
