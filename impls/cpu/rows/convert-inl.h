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

#undef NORMCHECK_HAS_AVX512
#define NORMCHECK_HAS_AVX512 (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)
// The targets above AVX3 have VNNI, and simd_targets offers them only where there are bf16 instructions too. Highway
// 1.0 enables neither, so they are written in assembly.
#undef NORMCHECK_HAS_BF16
#define NORMCHECK_HAS_BF16 (HWY_ARCH_X86 && HWY_TARGET < HWY_AVX3)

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
// The other targets do without the copies of loops that only save time, since each takes long to compile.
inline constexpr bool kIsTuned = kHasAvx2 || (HWY_ARCH_ARM_A64 && HWY_TARGET != HWY_SCALAR);
inline constexpr bool kHardwareF16 = HWY_ARCH_ARM_A64 || kHasAvx2;

HWY_INLINE V splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE VI splat_int(int32_t value) { return hn::Set(Ints(), value); }
HWY_INLINE VI bits_of(V value) { return hn::BitCast(Ints(), value); }
HWY_INLINE V from_bits(VI bits) { return hn::BitCast(Floats(), bits); }

HWY_INLINE VI select(hn::Mask<Floats> mask, VI yes, VI no) {
  return hn::IfThenElse(hn::RebindMask(Ints(), mask), yes, no);
}

template <Type kType>
HWY_INLINE V from_minifloat(VI raw) {
  using M = Minifloat<kType>;
  const VI code = hn::And(raw, splat_int(M::kMagnitude));
  const VI normal = hn::Add(hn::ShiftLeft<M::kDropped>(code), splat_int(M::kRebias));
  const VI subnormal = bits_of(hn::Mul(hn::ConvertTo(Floats(), code), splat(M::kLeast)));
  VI magnitude = hn::IfThenElse(hn::Lt(code, splat_int(1 << M::kFraction)), subnormal, normal);
  if constexpr (is_fnuz(kType)) {
    magnitude = hn::IfThenElse(hn::Eq(raw, splat_int(M::kNaN)), splat_int(0x7FC0'0000), magnitude);
  } else if constexpr (!is_fp4(kType)) {
    magnitude = hn::Or(magnitude, hn::IfThenElseZero(hn::Gt(code, splat_int(M::kHighest)), splat_int(0x7F80'0000)));
  }
  return from_bits(hn::Or(magnitude, hn::ShiftLeft<31 - M::kSignBit>(hn::Xor(raw, code))));
}

// The code without its sign, of a value that is no NaN.
template <Type kType>
HWY_INLINE VI magnitude_code(V value, bool saturate) {
  using M = Minifloat<kType>;
  constexpr int32_t kAll = 2 * M::kMagnitude + 1;
  const int32_t limit = ((saturate ? M::kHighest : M::kOverflow) << M::kDropped) + M::kRebias;
  const V magnitude = hn::Min(hn::Abs(value), from_bits(splat_int(limit)));
  const V binade = hn::Max(hn::And(magnitude, splat(INFINITY)), splat(M::kLeastNormal));
  // Floats just above binade x 2^kDropped are one code apart, so adding that rounds, and leaves the significand in the
  // low bits. The shifter's own low bits take the bias off the exponent, which is added next.
  constexpr int32_t kShifter =
      ((127 + M::kDropped) << 23) + (-(std::bit_cast<int32_t>(M::kLeastNormal) >> M::kDropped) & kAll);
  const VI significand = bits_of(hn::MulAdd(binade, from_bits(splat_int(kShifter)), magnitude));
  return hn::And(hn::Add(significand, hn::ShiftRight<M::kDropped>(bits_of(binade))), splat_int(kAll));
}

template <Type kType>
HWY_INLINE VI to_minifloat(V value, bool saturate) {
  using M = Minifloat<kType>;
  const VI code = magnitude_code<kType>(value, saturate);
  VI sign = hn::And(hn::ShiftRight<31>(bits_of(value)), splat_int(1 << M::kSignBit));
  if constexpr (is_fnuz(kType)) sign = hn::IfThenZeroElse(hn::Eq(code, splat_int(0)), sign);
  // fp4 has no NaN, so any code will do for one.
  if constexpr (is_fp4(kType)) return hn::Or(code, sign);
  return hn::Or(select(hn::IsNaN(value), splat_int(M::kNaN), code), sign);
}

template <Type kType>
HWY_INLINE V load_vector(const Raw<kType>* raw) {
#if NORMCHECK_HAS_BF16
  // One permutation does the work of a promotion and a shift.
  if constexpr (kType == Type::bf16) {
    const __m512i codes = _mm512_castsi256_si512(hn::LoadU(Tag<uint16_t>(), raw).raw);
    return from_bits(
        VI{_mm512_maskz_permutexvar_epi16(0xAAAA'AAAA, hn::ShiftLeft<16>(hn::Iota(Ints(), 0)).raw, codes)});
  }
#endif
  if constexpr (kType == Type::f32) {
    return hn::LoadU(Floats(), raw);
  } else if constexpr (kType == Type::f16 && kHardwareF16) {
    return hn::PromoteTo(Floats(), hn::BitCast(Tag<hwy::float16_t>(), hn::LoadU(Tag<uint16_t>(), raw)));
  } else if constexpr (kType == Type::bf16 && HWY_TARGET == HWY_AVX2) {
    // Loading the codes into both halves is free, and then one shuffle does the work of a promotion and a shift.
    const VI from = hn::Add(hn::Mul(hn::Iota(Ints(), 0), splat_int(0x0202'0000)), splat_int(0x0100'8080));
    const auto codes = hn::LoadDup128(hn::Repartition<uint16_t, Floats>(), raw);
    return from_bits(hn::TableLookupBytesOr0(hn::BitCast(Ints(), codes), from));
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

// What a saturating demotion turns into the codes.
template <Type kType>
HWY_INLINE VI wide_codes(V value, Narrowing how) {
  if constexpr (kType == Type::bf16) {
    // Half a unit, less one after an even code. A NaN gets none; it comes from arithmetic, so its top bits say NaN.
    const auto even = hn::Eq(hn::And(bits_of(value), splat_int(0x1'0000)), splat_int(0));
    const VI half = hn::Add(hn::VecFromMask(Ints(), even), splat_int(0x8000));
    return hn::ShiftRight<16>(
        hn::Add(bits_of(value), hn::IfThenZeroElse(hn::RebindMask(Ints(), hn::IsNaN(value)), half)));
  } else if constexpr (is_integer(kType)) {
    // Floats just above 1.5 x 2^23 are integers, so the addition rounds.
    constexpr float kShifter = 0x1.8p23F;
    const V shifted = hn::Add(hn::Min(hn::Max(value, splat(-512)), splat(512)), splat(kShifter));
    return hn::Sub(bits_of(shifted), bits_of(splat(kShifter - how.zero)));
  } else {
    return to_minifloat<kType>(value, kType != Type::f16 && how.saturate);
  }
}

#if NORMCHECK_HAS_BF16
// The instructions that round to bf16 would flush these, so their vectors go the long way.
HWY_INLINE __mmask16 subnormal(V value) { return _mm512_fpclass_ps_mask(value.raw, 0x20); }

HWY_INLINE __m512i two_to_bf16(V low, V high) {
  __m512i codes;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(codes) : "v"(low.raw), "v"(high.raw));
  return codes;
}

HWY_INLINE VI add_byte_products(VI total, __m512i unsigned_bytes, __m512i signed_bytes) {
  asm("vpdpbusd %2, %1, %0" : "+v"(total.raw) : "v"(unsigned_bytes), "v"(signed_bytes));
  return total;
}
#endif

template <Type kType>
HWY_INLINE hn::Vec<Tag<Raw<kType>>> narrow_vector(V value, Narrowing how) {
  const Tag<Raw<kType>> raw;
#if NORMCHECK_HAS_BF16
  if constexpr (kType == Type::bf16) {
    __m256i codes;
    asm("vcvtneps2bf16 %1, %0" : "=v"(codes) : "v"(value.raw));
    if (HWY_LIKELY(subnormal(value) == 0)) return {codes};
  }
#endif
#if NORMCHECK_HAS_AVX512
  if constexpr (kType == Type::bf16) return {_mm512_maskz_cvtepi32_epi16(0xFFFF, wide_codes<kType>(value, how).raw)};
#endif
  if constexpr (kType == Type::f32) {
    return value;
  } else if constexpr (kType == Type::f16 && kHardwareF16) {
    return hn::BitCast(raw, hn::DemoteTo(Tag<hwy::float16_t>(), value));
  } else if constexpr (kType == Type::bf16) {
    return hn::BitCast(raw, hn::DemoteTo(Tag<int16_t>(), wide_codes<kType>(value, how)));
  } else {
    return hn::DemoteTo(raw, wide_codes<kType>(value, how));
  }
}

template <class D>
HWY_INLINE void put(hn::Vec<D> raw, D tag, hn::TFromD<D>* to, bool stream) {
  // There is no streaming store of less than 16 bytes.
  if constexpr (hn::MaxLanes(D()) * sizeof *to >= 16) {
    if (stream) return hn::Stream(raw, tag, to);
  }
  hn::StoreU(raw, tag, to);
}

template <Type kType>
HWY_INLINE void store_vector(V value, Raw<kType>* to, const Output& y) {
  put(narrow_vector<kType>(value, y.narrowing), Tag<Raw<kType>>(), to, y.stream);
}

#if NORMCHECK_HAS_AVX512
// The codes of four vectors, in the order that packing within quarters leaves them in.
template <Type kType>
HWY_INLINE __m512i packed_bytes(V a, V b, V c, V d, Narrowing how) {
  const auto shorts = [](V low, V high, auto wide)
                          HWY_ATTR { return _mm512_packs_epi32(wide(low).raw, wide(high).raw); };
  if constexpr (is_integer(kType)) {
    // The conversion gives the least integer for what is out of its range, so only the upper end needs a limit.
    const auto whole = [](V value)
                           HWY_ATTR { return VI{_mm512_maskz_cvtps_epi32(0xFFFF, hn::Min(splat(512), value).raw)}; };
    const __m512i zero = _mm512_set1_epi16(static_cast<int16_t>(how.zero));
    const __m512i ab = _mm512_adds_epi16(shorts(a, b, whole), zero);
    const __m512i cd = _mm512_adds_epi16(shorts(c, d, whole), zero);
    return kType == Type::i8 ? _mm512_packs_epi16(ab, cd) : _mm512_packus_epi16(ab, cd);
  }
  // Packing saturates, and so keeps a float's sign. So signs and NaNs are seen to once for all four.
  if constexpr (kType == Type::e4m3 || kType == Type::e5m2) {
    if (HWY_LIKELY(_kortestz_mask16_u8(_mm512_cmpunord_ps_mask(a.raw, b.raw), _mm512_cmpunord_ps_mask(c.raw, d.raw)))) {
      const auto bytes = [&](auto wide)
                             HWY_ATTR { return VI{_mm512_packs_epi16(shorts(a, b, wide), shorts(c, d, wide))}; };
      const VI codes = bytes([&](V value) HWY_ATTR { return magnitude_code<kType>(value, how.saturate); });
      const VI signs = bytes([](V value) HWY_ATTR { return bits_of(value); });
      return hn::OrAnd(codes, signs, VI{_mm512_set1_epi8(-128)}).raw;
    }
  }
  const auto codes = [&](V value) HWY_ATTR { return wide_codes<kType>(value, how); };
  return _mm512_packus_epi16(shorts(a, b, codes), shorts(c, d, codes));
}
#endif

template <Type kType>
HWY_INLINE void store_four(V a, V b, V c, V d, Raw<kType>* to, const Output& y) {
  const size_t lanes = hn::Lanes(Floats());
#if HWY_TARGET == HWY_AVX2
  // Packing whole vectors takes a third of the shuffles, but Highway 1.0 cannot do it in order. The packs work within
  // 128-bit halves, which one permutation undoes.
  if constexpr (kType != Type::f32 && kType != Type::f16) {
    const hn::Repartition<Raw<kType>, Floats> full;
    using Full = hn::Vec<decltype(full)>;
    const __m256i ab = _mm256_packs_epi32(wide_codes<kType>(a, y.narrowing).raw, wide_codes<kType>(b, y.narrowing).raw);
    const __m256i cd = _mm256_packs_epi32(wide_codes<kType>(c, y.narrowing).raw, wide_codes<kType>(d, y.narrowing).raw);
    if constexpr (kType == Type::bf16) {
      put(Full{_mm256_permute4x64_epi64(ab, 0xD8)}, full, to, y.stream);
      return put(Full{_mm256_permute4x64_epi64(cd, 0xD8)}, full, to + 2 * lanes, y.stream);
    } else {
      const __m256i bytes = kType == Type::i8 ? _mm256_packs_epi16(ab, cd) : _mm256_packus_epi16(ab, cd);
      const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
      return put(Full{_mm256_permutevar8x32_epi32(bytes, order)}, full, to, y.stream);
    }
  }
#elif NORMCHECK_HAS_AVX512
  // The same with quarters. It also fills whole cache lines, which streaming needs.
  const hn::Repartition<Raw<kType>, Floats> full;
  using Full = hn::Vec<decltype(full)>;
  if constexpr (kType == Type::bf16) {
#if NORMCHECK_HAS_BF16
    if (HWY_LIKELY(
            _kortestz_mask16_u8(_kor_mask16(subnormal(a), subnormal(b)), _kor_mask16(subnormal(c), subnormal(d))))) {
      put(Full{two_to_bf16(a, b)}, full, to, y.stream);
      return put(Full{two_to_bf16(c, d)}, full, to + 2 * lanes, y.stream);
    }
#endif
    const auto two = [&](V low, V high) HWY_ATTR {
      const __m512i codes = _mm512_packs_epi32(wide_codes<kType>(low, {}).raw, wide_codes<kType>(high, {}).raw);
      return Full{_mm512_maskz_permutexvar_epi64(0xFF, _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), codes)};
    };
    put(two(a, b), full, to, y.stream);
    return put(two(c, d), full, to + 2 * lanes, y.stream);
  } else if constexpr (bytes_of(kType) == 1) {
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    const __m512i bytes = packed_bytes<kType>(a, b, c, d, y.narrowing);
    return put(Full{_mm512_maskz_permutexvar_epi32(0xFFFF, order, bytes)}, full, to, y.stream);
  }
#endif
  store_vector<kType>(a, to, y);
  store_vector<kType>(b, to + lanes, y);
  store_vector<kType>(c, to + 2 * lanes, y);
  store_vector<kType>(d, to + 3 * lanes, y);
}

}  // namespace impls::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
