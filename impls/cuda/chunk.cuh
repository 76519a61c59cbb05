// A thread moves eight neighbouring elements at a time. Types that a kernel does not assume are told apart by a
// branch that a whole grid takes alike, and only after the loads have been issued.
#pragma once

#include "cuda/tensor.cuh"

namespace impls::cuda {

inline constexpr int kChunk = 8;

struct Chunk {
  __device__ float& operator[](int i) { return values[i]; }
  __device__ float operator[](int i) const { return values[i]; }

  float values[kChunk];
};

// The bits of a chunk. Narrow types fill the first words.
struct Bits {
  uint32_t words[kChunk];
};

// The part of a row that a thread has in hand. Past the row's end `count` is 0, and loads give zeros.
struct Place {
  int64_t col;
  int count;
};

template <class Make>
STEP Chunk chunk_of(Make make) {
  Chunk chunk;
#pragma unroll
  for (int i = 0; i < kChunk; ++i) chunk[i] = make(i);
  return chunk;
}

// Element i of packed bits. All loops are unrolled, so that the words stay in registers.
template <class Raw>
STEP Raw element(const Bits& bits, int i) {
  constexpr int kInWord = 4 / sizeof(Raw);
  return static_cast<Raw>(bits.words[i / kInWord] >> (i % kInWord * 8 * sizeof(Raw)));
}

template <class Raw, class Make>
STEP Bits bits_of(Make make) {
  constexpr int kInWord = 4 / sizeof(Raw);
  Bits bits{};
#pragma unroll
  for (int i = 0; i < kChunk; ++i) {
    bits.words[i / kInWord] |= static_cast<uint32_t>(static_cast<Raw>(make(i))) << (i % kInWord * 8 * sizeof(Raw));
  }
  return bits;
}

template <class Raw>
STEP Bits fetch_singly(const Raw* from, int count) {
  return bits_of<Raw>([&](int i) { return i < count ? from[i] : 0; });
}

template <class Raw>
STEP void put_singly(Raw* to, int count, const Bits& bits) {
#pragma unroll
  for (int i = 0; i < kChunk; ++i) {
    if (i < count) to[i] = element<Raw>(bits, i);
  }
}

STEP Bits fetch(const Tensor& tensor, int64_t row, Place place) {
  if (tensor.aligned && place.count == kChunk) {
    if (tensor.bytes == 1) {
      const uint2 all = *tensor.at<uint2>(row, place.col);
      return {{all.x, all.y}};
    }
    const uint4 low = tensor.at<uint4>(row, place.col)[0];
    const uint4 high = tensor.bytes == 4 ? tensor.at<uint4>(row, place.col)[1] : uint4{};
    return {{low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w}};
  }
  if (tensor.bytes == 1) return fetch_singly(tensor.at<uint8_t>(row, place.col), place.count);
  if (tensor.bytes == 2) return fetch_singly(tensor.at<uint16_t>(row, place.col), place.count);
  return fetch_singly(tensor.at<uint32_t>(row, place.col), place.count);
}

STEP void put(const Tensor& tensor, int64_t row, Place place, const Bits& bits) {
  const uint32_t* words = bits.words;
  if (!tensor.aligned || place.count < kChunk) {
    if (tensor.bytes == 1) put_singly(tensor.at<uint8_t>(row, place.col), place.count, bits);
    if (tensor.bytes == 2) put_singly(tensor.at<uint16_t>(row, place.col), place.count, bits);
    if (tensor.bytes == 4) put_singly(tensor.at<uint32_t>(row, place.col), place.count, bits);
  } else if (tensor.bytes == 1) {
    *tensor.at<uint2>(row, place.col) = {words[0], words[1]};
  } else {
    tensor.at<uint4>(row, place.col)[0] = {words[0], words[1], words[2], words[3]};
    if (tensor.bytes == 4) tensor.at<uint4>(row, place.col)[1] = {words[4], words[5], words[6], words[7]};
  }
}

STEP float from_half(uint16_t bits) { return __half2float(__half_raw{bits}); }

// f32, bf16 or f16.
STEP Chunk unpack(const Bits& bits, Type type) {
  if (type == Type::f32) return chunk_of([&](int i) { return __uint_as_float(bits.words[i]); });
  if (type == Type::f16) return chunk_of([&](int i) { return from_half(element<uint16_t>(bits, i)); });
  return chunk_of([&](int i) { return __uint_as_float(static_cast<uint32_t>(element<uint16_t>(bits, i)) << 16); });
}

STEP Bits pack(const Chunk& chunk, Type type) {
  if (type == Type::f32) return bits_of<uint32_t>([&](int i) { return __float_as_uint(chunk[i]); });
  Bits bits{};
#pragma unroll
  for (int i = 0; i < kChunk; i += 2) {
    if (type == Type::f16) {
      const __half2_raw pair = __floats2half2_rn(chunk[i], chunk[i + 1]);
      bits.words[i / 2] = pair.x | static_cast<uint32_t>(pair.y) << 16;
    } else {
      const __nv_bfloat162_raw pair = __floats2bfloat162_rn(chunk[i], chunk[i + 1]);
      bits.words[i / 2] = pair.x | static_cast<uint32_t>(pair.y) << 16;
    }
  }
  return bits;
}

// Floats near this are the integers, and their low bits count them. Adding it is eight times as fast as a conversion.
inline constexpr float kShifter = 0x1.8p23F;

// i8 or u8.
STEP Chunk unpack_integers(const Bits& bits, Type type) {
  const uint32_t bias = type == Type::i8 ? 128 : 0;
  return chunk_of([&](int i) {
    return __uint_as_float(element<uint8_t>(bits, i) ^ (__float_as_uint(kShifter) | bias)) - (kShifter + bias);
  });
}

// The 8-bit types. FNUZ has no instructions, so only the kernels for any row have the code for it.
template <bool kWithFnuz>
STEP Chunk unpack_codes(const Bits& bits, Type type) {
  if (kWithFnuz && type == Type::e4m3fnuz)
    return chunk_of([&](int i) { return widen<Type::e4m3fnuz>(element<uint8_t>(bits, i)); });
  if (kWithFnuz && type == Type::e5m2fnuz)
    return chunk_of([&](int i) { return widen<Type::e5m2fnuz>(element<uint8_t>(bits, i)); });
  if (is_integer(type)) return unpack_integers(bits, type);
  if (type == Type::e5m2) return chunk_of([&](int i) { return from_half(element<uint8_t>(bits, i) << 8); });
  return chunk_of([&](int i) { return from_half(__nv_cvt_fp8_to_halfraw(element<uint8_t>(bits, i), __NV_E4M3).x); });
}

template <__nv_fp8_interpretation_t kKind, __nv_saturation_t kOverflow>
STEP Bits pack_fp8(const Chunk& chunk) {
  return bits_of<uint16_t>([&](int i) {
    return i < kChunk / 2
               ? __nv_cvt_float2_to_fp8x2({chunk[2 * i % kChunk], chunk[(2 * i + 1) % kChunk]}, kOverflow, kKind)
               : 0;
  });
}

template <__nv_saturation_t kOverflow, bool kWithFnuz>
STEP Bits pack_codes(const Chunk& chunk, Type type, float zero) {
  constexpr Narrowing kHow{.saturate = kOverflow == __NV_SATFINITE};
  if (kWithFnuz && type == Type::e4m3fnuz)
    return bits_of<uint8_t>([&](int i) { return narrow<Type::e4m3fnuz>(chunk[i], kHow); });
  if (kWithFnuz && type == Type::e5m2fnuz)
    return bits_of<uint8_t>([&](int i) { return narrow<Type::e5m2fnuz>(chunk[i], kHow); });
  if (type == Type::e4m3) return pack_fp8<__NV_E4M3, kOverflow>(chunk);
  if (type == Type::e5m2) return pack_fp8<__NV_E5M2, kOverflow>(chunk);
  return bits_of<uint8_t>([&](int i) {
    const float clamped = fminf(fmaxf(chunk[i], lowest_code(type) - zero), highest_code(type) - zero);
    return __float_as_uint((clamped + kShifter) + zero);
  });
}

STEP Chunk rounded(const Chunk& chunk, Type type) { return unpack(pack(chunk, type), type); }
STEP Chunk load(const Tensor& tensor, int64_t row, Place place) {
  return unpack(fetch(tensor, row, place), tensor.type);
}
STEP void store(const Tensor& tensor, int64_t row, Place place, const Chunk& chunk) {
  put(tensor, row, place, pack(chunk, tensor.type));
}

STEP float load_one(const Tensor& tensor, int64_t row, int64_t col) { return load(tensor, row, {col, 1})[0]; }
STEP void store_one(const Tensor& tensor, int64_t row, int64_t col, float value) {
  store(tensor, row, {col, 1}, {{value}});
}

}  // namespace impls::cuda
