#include "harness/cases/random.h"

#include <algorithm>
#include <array>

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

// A rational function of p (1 - p), fitted to the normal's quantiles. Times kUnitVariance, it is within 1.2% of them
// for p from 3e-6 on.
float quantile(float p) {
  const float w = p * (1 - p);
  const float above = (p - 0.5F) * (w + 0.188F) * ((w + 0.00285F) * (w + 3.39e-5F));
  return above / ((w + 0.0737F) * ((w + 0.00192F) * (w + 2.59e-5F)));
}

constexpr double kUnitVariance = 1.857828;

// One loop would be a chain too long for the processor to overlap its turns.
NORMCHECK_VECTORIZED void fill_normal(uint64_t key, std::span<double> values) {
  std::array<float, 512> block;
  for (size_t start = 0; start < values.size(); start += block.size()) {
    const auto count = static_cast<uint32_t>(std::min(block.size(), values.size() - start));
    for (uint32_t i = 0; i < count; ++i) block[i] = chance(key, static_cast<uint32_t>(start) + i);
    for (uint32_t i = 0; i < count; ++i) block[i] = quantile(block[i]);
    for (size_t i = 0; i < count; ++i) values[start + i] = kUnitVariance * block[i];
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
