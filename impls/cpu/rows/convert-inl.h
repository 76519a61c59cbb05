// Whole vectors from and to each type. The conversions are our own, since those of Highway differ between its
// versions and targets: some truncate, and some lose infinities.
#if defined(NORMCHECK_CPU_CONVERT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef NORMCHECK_CPU_CONVERT_INL_H
#undef NORMCHECK_CPU_CONVERT_INL_H
#else
#define NORMCHECK_CPU_CONVERT_INL_H
#endif

#include <hwy/highway.h>

#include "cpu/rows/routines.h"

HWY_BEFORE_NAMESPACE();
namespace impls::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using V = hn::Vec<Floats>;
using VI = hn::Vec<Ints>;
template <class T>
using Tag = hn::Rebind<T, Floats>;

inline constexpr bool kHasAvx2 = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;
inline constexpr bool kHardwareF16 = HWY_ARCH_ARM_A64 || kHasAvx2;

HWY_INLINE V splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE VI splat_int(int32_t value) { return hn::Set(Ints(), value); }
HWY_INLINE VI bits_of(V value) { return hn::BitCast(Ints(), value); }
HWY_INLINE V from_bits(VI bits) { return hn::BitCast(Floats(), bits); }

HWY_INLINE VI select(hn::Mask<Floats> mask, VI yes, VI no) {
  return hn::IfThenElse(hn::RebindMask(Ints(), mask), yes, no);
}

// Drops the low kBits of each lane, to nearest and ties to even.
template <int kBits>
HWY_INLINE VI round_off(VI bits) {
  const VI odd = hn::And(hn::ShiftRight<kBits>(bits), splat_int(1));
  return hn::ShiftRight<kBits>(hn::Add(hn::Add(bits, odd), splat_int((1 << (kBits - 1)) - 1)));
}

template <Type kType>
HWY_INLINE V from_minifloat(VI raw) {
  using M = Minifloat<kType>;
  const VI code = hn::And(raw, splat_int(M::kNaN));
  const VI normal = hn::Add(hn::ShiftLeft<M::kDropped>(code), splat_int(M::kRebias));
  const VI subnormal = bits_of(hn::Mul(hn::ConvertTo(Floats(), code), splat(M::kLeast)));
  const VI special = hn::IfThenElseZero(hn::Gt(code, splat_int(M::kOverflow - 1)), splat_int(0x7F80'0000));
  const VI magnitude = hn::IfThenElse(hn::Lt(code, splat_int(1 << M::kFraction)), subnormal, hn::Or(normal, special));
  return from_bits(hn::Or(magnitude, hn::ShiftLeft<31 - M::kSignBit>(hn::Xor(raw, code))));
}

template <Type kType>
HWY_INLINE VI to_minifloat(V value, bool saturate) {
  using M = Minifloat<kType>;
  const V magnitude = hn::Abs(value);
  const VI normal = round_off<M::kDropped>(hn::Sub(bits_of(magnitude), splat_int(M::kRebias)));
  const VI subnormal = hn::Sub(bits_of(hn::Add(magnitude, splat(M::kShifter))), bits_of(splat(M::kShifter)));
  VI code = select(hn::Lt(magnitude, splat(M::kLeastNormal)), subnormal, normal);
  code = hn::Min(code, splat_int(saturate ? M::kOverflow - 1 : M::kOverflow));
  code = select(hn::IsNaN(value), splat_int(M::kNaN), code);
  return hn::Or(code, hn::And(hn::ShiftRight<31>(bits_of(value)), splat_int(1 << M::kSignBit)));
}

template <Type kType>
HWY_INLINE V load_vector(const Raw<kType>* raw) {
  if constexpr (kType == Type::f32) {
    return hn::LoadU(Floats(), raw);
  } else if constexpr (kType == Type::f16 && kHardwareF16) {
    return hn::PromoteTo(Floats(), hn::BitCast(Tag<hwy::float16_t>(), hn::LoadU(Tag<uint16_t>(), raw)));
  } else {
    const VI wide = hn::PromoteTo(Ints(), hn::LoadU(Tag<Raw<kType>>(), raw));
    if constexpr (kType == Type::bf16) {
      return from_bits(hn::ShiftLeft<16>(wide));
    } else if constexpr (is_integer(kType)) {
      return hn::ConvertTo(Floats(), wide);
    } else {
      return from_minifloat<kType>(wide);
    }
  }
}

template <Type kType>
HWY_INLINE hn::Vec<Tag<Raw<kType>>> narrow_vector(V value, Narrowing how) {
  const Tag<Raw<kType>> raw;
  if constexpr (kType == Type::f32) {
    return value;
  } else if constexpr (kType == Type::f16 && kHardwareF16) {
    return hn::BitCast(raw, hn::DemoteTo(Tag<hwy::float16_t>(), value));
  } else if constexpr (kType == Type::bf16) {
    const VI code = select(hn::IsNaN(value), splat_int(0x7FC0), round_off<16>(bits_of(value)));
    return hn::BitCast(raw, hn::DemoteTo(Tag<int16_t>(), code));
  } else if constexpr (is_integer(kType)) {
    // Floats just above 1.5 x 2^23 are integers, so the addition rounds. The demotion saturates.
    constexpr float kShifter = 0x1.8p23F;
    const V shifted = hn::Add(hn::Min(hn::Max(value, splat(-512)), splat(512)), splat(kShifter));
    return hn::DemoteTo(raw, hn::Sub(bits_of(shifted), bits_of(splat(kShifter - how.zero))));
  } else {
    return hn::DemoteTo(raw, to_minifloat<kType>(value, kType != Type::f16 && how.saturate));
  }
}

}  // namespace impls::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
