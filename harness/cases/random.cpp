#include "harness/cases/random.h"

#include <cmath>

#include "support/vectorized.h"

namespace normcheck {
namespace {

// The SplitMix64 step.
uint64_t mix(uint64_t state) {
  state += 0x9E37'79B9'7F4A'7C15;
  state = (state ^ (state >> 30)) * 0xBF58'476D'1CE4'E5B9;
  state = (state ^ (state >> 27)) * 0x94D0'49BB'1331'11EB;
  return state ^ (state >> 31);
}

// An odd multiple of 2^-24, so that 1 - p is exact. The arithmetic is 32 bits wide, which vectorizes.
float chance(uint64_t key, uint32_t column) {
  uint32_t bits = column + static_cast<uint32_t>(key);
  bits = (bits ^ (bits >> 16)) * 0x85EB'CA6B;
  bits = (bits ^ (bits >> 13) ^ static_cast<uint32_t>(key >> 32)) * 0xC2B2'AE35;
  bits = (bits ^ (bits >> 16)) * 0x27D4'EB2F;
  return static_cast<float>(static_cast<int32_t>((bits >> 8) | 1)) * 0x1p-24F;
}

float eighth_root(float value) { return std::sqrt(std::sqrt(std::sqrt(value))); }

// Tukey's lambda distribution has the quantiles p^l - (1 - p)^l. With l = 1/8 it is nearly normal, and needs no libm.
NORMCHECK_VECTORIZED void fill_normal(uint64_t key, std::span<double> values) {
  constexpr double kUnitVariance = 5.3868;
  for (size_t i = 0; i < values.size(); ++i) {
    const float p = chance(key, static_cast<uint32_t>(i));
    values[i] = kUnitVariance * (eighth_root(p) - eighth_root(1 - p));
  }
}

}  // namespace

uint64_t hash_text(std::string_view text, uint64_t seed) {
  uint64_t hash = mix(seed);
  for (const char letter : text) hash = mix(hash ^ static_cast<unsigned char>(letter));
  return hash;
}

RandomRow::RandomRow(uint64_t seed, std::string_view tensor, int64_t row)
    : key_(mix(hash_text(tensor, seed) ^ static_cast<uint64_t>(row))) {}

void RandomRow::normal(std::span<double> values) const { fill_normal(key_, values); }

void RandomRow::uniform(std::span<double> values) const {
  const uint64_t key = mix(key_);
  for (size_t i = 0; i < values.size(); ++i) values[i] = chance(key, static_cast<uint32_t>(i));
}

}  // namespace normcheck
