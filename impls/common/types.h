// The element types that our back ends handle, and their plain conversions from and to float.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <type_traits>

// For what CUDA kernels call too.
#ifdef __CUDACC__
#define IMPLS_ANYWHERE __host__ __device__ inline
#else
#define IMPLS_ANYWHERE inline
#endif

namespace impls {

// e2m1x2 is two codes to a byte, the first in the low half.
enum class Type { f32, bf16, f16, e4m3, e5m2, i8, u8, e4m3fnuz, e5m2fnuz, e2m1, e2m1x2, e8m0, f64, i64 };

inline constexpr std::array<std::string_view, 14> kTypeNames = {
    "f32", "bf16", "f16", "e4m3", "e5m2", "i8", "u8", "e4m3fnuz", "e5m2fnuz", "e2m1", "e2m1x2", "e8m0", "f64", "i64"};

constexpr size_t bytes_of(Type type) {
  return type >= Type::f64 ? 8 : type == Type::f32 ? 4 : type <= Type::f16 ? 2 : 1;
}
constexpr bool is_integer(Type type) { return type == Type::i8 || type == Type::u8; }
constexpr bool is_fnuz(Type type) { return type == Type::e4m3fnuz || type == Type::e5m2fnuz; }
constexpr bool is_fp4(Type type) { return type == Type::e2m1 || type == Type::e2m1x2; }
constexpr Type unpacked(Type type) { return is_fp4(type) ? Type::e2m1 : type; }
constexpr float lowest_code(Type type) { return type == Type::i8 ? -128 : 0; }
constexpr float highest_code(Type type) {
  if (is_integer(type)) return type == Type::i8 ? 127 : 255;
  return type == Type::e4m3 ? 448 : type == Type::e4m3fnuz ? 240 : is_fp4(type) ? 6 : 57344;
}

// How an element of the types up to e2m1 lies in memory.
template <Type kType>
using Raw = std::conditional_t<
    kType == Type::f32, float,
    std::conditional_t<bytes_of(kType) == 2, uint16_t, std::conditional_t<kType == Type::i8, int8_t, uint8_t>>>;

// f16, and the fp8 and fp4 types, which have fewer exponent bits than f32.
template <Type kType>
struct Minifloat {
  static constexpr int kExponent = is_fp4(kType) ? 2 : kType == Type::e4m3 || kType == Type::e4m3fnuz ? 4 : 5;
  static constexpr int kSignBit = kType == Type::f16 ? 15 : is_fp4(kType) ? 3 : 7;
  static constexpr int kFraction = kSignBit - kExponent;
  static constexpr int kBias = (1 << (kExponent - 1)) - (is_fnuz(kType) ? 0 : 1);
  static constexpr int kDropped = 23 - kFraction;
  static constexpr bool kHasInfinity = kType == Type::f16 || kType == Type::e5m2;
  static constexpr int32_t kMagnitude = (1 << kSignBit) - 1;  // a mask
  // FNUZ has it in the place of -0. fp4 has none, and gives its highest code.
  static constexpr int32_t kNaN = is_fnuz(kType) ? kMagnitude + 1 : kMagnitude;
  static constexpr int32_t kHighest = kMagnitude - (kHasInfinity ? 1 << kFraction : kType == Type::e4m3 ? 1 : 0);
  static constexpr int32_t kOverflow = is_fp4(kType) ? kHighest : kHighest + 1;
  static constexpr int32_t kRebias = (127 - kBias) << 23;
  static constexpr float kLeastNormal = 1.0F / (1 << (kBias - 1));
  static constexpr float kLeast = kLeastNormal / (1 << kFraction);
  // Floats just above this are kLeast apart, so adding it rounds to a subnormal code.
  static constexpr float kShifter = kLeast * 0x1p23F;
};

// What becomes of a value on its way into a code.
struct Narrowing {
  float zero = 0;  // added to an integer once it is rounded
  bool saturate = true;
};

template <Type kType>
IMPLS_ANYWHERE float widen(Raw<kType> raw) {
  if constexpr (kType == Type::f32 || is_integer(kType)) {
    return raw;
  } else if constexpr (kType == Type::bf16) {
    return std::bit_cast<float>(static_cast<uint32_t>(raw) << 16);
  } else {
    using M = Minifloat<kType>;
    const int32_t code = raw & M::kMagnitude;
    auto magnitude = std::bit_cast<float>((code << M::kDropped) + M::kRebias);
    if (code < (1 << M::kFraction)) magnitude = static_cast<float>(code) * M::kLeast;
    if (code > M::kHighest) magnitude = code == M::kOverflow && M::kHasInfinity ? INFINITY : NAN;
    if (is_fnuz(kType) && raw == M::kNaN) return NAN;
    return raw > M::kMagnitude ? -magnitude : magnitude;
  }
}

template <Type kType>
IMPLS_ANYWHERE Raw<kType> narrow(float value, Narrowing how = {}) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if constexpr (kType == Type::f32) {
    return value;
  } else if constexpr (kType == Type::bf16) {
    return std::isnan(value) ? 0x7FC0 : (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16;
  } else if constexpr (is_integer(kType)) {
    const float code = std::isnan(value) ? 0 : std::rint(value) + how.zero;
    return static_cast<Raw<kType>>(std::clamp(code, lowest_code(kType), highest_code(kType)));
  } else {
    using M = Minifloat<kType>;
    const uint32_t magnitude = bits & 0x7FFF'FFFF;
    const uint32_t odd = (magnitude >> M::kDropped) & 1;
    uint32_t code = (magnitude - M::kRebias + (1 << (M::kDropped - 1)) - 1 + odd) >> M::kDropped;
    if (std::abs(value) < M::kLeastNormal) {
      code = std::bit_cast<uint32_t>(std::abs(value) + M::kShifter) - std::bit_cast<uint32_t>(M::kShifter);
    }
    code = std::min<uint32_t>(code, kType != Type::f16 && how.saturate ? M::kHighest : M::kOverflow);
    if (std::isnan(value)) code = M::kNaN;
    return is_fnuz(kType) && code == 0 ? 0 : code | (bits >> 31 << M::kSignBit);
  }
}

// Rounds to odd, after which a rounding to 8 bits gives what one rounding of the double would.
IMPLS_ANYWHERE float narrow_to_odd(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || !std::isfinite(nearest)) return nearest;
  const uint32_t toward_zero = std::bit_cast<uint32_t>(nearest) - (std::abs(nearest) > std::abs(value) ? 1 : 0);
  return std::bit_cast<float>(toward_zero | 1);
}

// Calls `use` with one of the types up to e2m1 as a constant.
template <class Use>
decltype(auto) with_type(Type type, Use use) {
  switch (type) {
    case Type::bf16: return use(std::integral_constant<Type, Type::bf16>());
    case Type::f16: return use(std::integral_constant<Type, Type::f16>());
    case Type::e4m3: return use(std::integral_constant<Type, Type::e4m3>());
    case Type::e5m2: return use(std::integral_constant<Type, Type::e5m2>());
    case Type::i8: return use(std::integral_constant<Type, Type::i8>());
    case Type::u8: return use(std::integral_constant<Type, Type::u8>());
    case Type::e4m3fnuz: return use(std::integral_constant<Type, Type::e4m3fnuz>());
    case Type::e5m2fnuz: return use(std::integral_constant<Type, Type::e5m2fnuz>());
    case Type::e2m1:
    case Type::e2m1x2: return use(std::integral_constant<Type, Type::e2m1>());
    default: return use(std::integral_constant<Type, Type::f32>());
  }
}

// The nearest value of `type`.
inline float round_to(Type type, float value) {
  return with_type(type, [&](auto constant) { return widen<constant()>(narrow<constant()>(value)); });
}

}  // namespace impls
