#include "reference/bounds/noise.h"

#include <numeric>

#include "support/vectorized.h"

namespace normcheck::formula {
namespace {

uint64_t scrambled(uint64_t state) {
  state = (state + 1) * 0x9E37'79B9'7F4A'7C15;
  for (const uint64_t factor : {0xBF58'476D'1CE4'E5B9, 0x94D0'49BB'1331'11EB}) state = (state ^ (state >> 29)) * factor;
  return state;
}

// Keys count in ulps with 16 bits after the point, and so does a stretch. Their product then wraps at whole ulps, and
// what is left is the error of rounding.
NORMCHECK_VECTORIZED void add_run_of_noise(Run result, int64_t size, const Noise& noise, size_t node, uint64_t place) {
  std::array<uint32_t, kRunLength> keys;
  std::array<uint32_t, kRunLength> places;
  Scratch sizes;
  const auto first = static_cast<uint32_t>(place);
  for (int64_t i = 0; i < size; ++i) {
    keys[i] = static_cast<uint32_t>(std::bit_cast<uint64_t>(noise.keys[i]) >> (37 - noise.bits));
    const uint32_t spread = (first + static_cast<uint32_t>(i)) * 0x9E37'79B9;
    places[i] = (spread ^ (spread >> 15)) * 0x85EB'CA6B;
    sizes[i] = noise.sizes[i] < kInfinity ? std::copysign(noise.sizes[i] * 0x1p-31, noise.keys[i]) : 0;
  }
  const auto scatter = static_cast<float>(noise.scatter);
  for (int sample = 0; sample < result.samples(); ++sample) {
    const uint64_t random = scrambled(node * kSamples + sample);
    const uint32_t stretch = 0x10001 | (random >> 48);
    const auto phase = static_cast<uint32_t>(random >> 16);
    const auto pace = static_cast<uint32_t>(scrambled(random) >> 32) | 1;
    double* __restrict deviations = result[kSample + sample];
    for (int64_t i = 0; i < size; ++i) {
      const auto by_key = static_cast<float>(static_cast<int32_t>(keys[i] * stretch + phase));
      const auto by_place = static_cast<float>(static_cast<int32_t>(places[i] * pace + phase));
      deviations[i] += sizes[i] * static_cast<double>(by_key + scatter * by_place);
    }
  }
}

}  // namespace

double chance(uint64_t seed, int sample, int use) {
  return static_cast<double>(scrambled((seed * kSamples + sample) * 8 + use) >> 11) * 0x1p-53;
}

void add_noise(Run result, int64_t size, const Noise& noise, size_t node, uint64_t place) {
  for (int64_t at = 0; at < size && result.samples() > 0; at += kRunLength) {
    add_run_of_noise(result.from(at), std::min(kRunLength, size - at),
                     {noise.sizes + at, noise.keys + at, noise.bits, noise.scatter}, node, place + at);
  }
}

void add_errors(Run element, const Samples& errors, double own, double scatter, size_t node, uint64_t place) {
  const double key = *element[kValue] + own;
  std::array<double, kSampledPlanes> lost{};
  std::ranges::copy(errors, &lost[kSample]);
  add_noise({lost.data(), 1, kSampledPlanes}, 1, {&own, &key, 24, scatter}, node, place);
  // So few samples may all be small by chance, which must not shrink the bound.
  const double spread = root_mean_square(errors);
  const double drawn = root_mean_square(std::span(lost).last<kSamples>());
  const double due = std::sqrt(spread * spread + own * own * (1.25 / 3));
  const double factor = drawn > 0 && drawn < due ? due / drawn : 1;
  for (int plane = kSample; plane < element.planes; ++plane) *element[plane] += factor * lost[plane];
}

double root_mean_square(std::span<const double, kSamples> errors) {
  return std::sqrt(std::inner_product(errors.begin(), errors.end(), errors.begin(), 0.0) / kSamples);
}

NORMCHECK_VECTORIZED void root_mean_square(Run run, int64_t size, double* __restrict results) {
  std::fill_n(results, size, 0.0);
  for (int sample = 0; sample < run.samples(); ++sample) {
    const double* deviations = run[kSample + sample];
    for (int64_t i = 0; i < size; ++i) results[i] += deviations[i] * deviations[i];
  }
  for (int64_t i = 0; i < size; ++i) results[i] = std::sqrt(results[i] / kSamples);
}

void tighten_by_samples(Run run, int64_t size) {
  Scratch spreads;
  for (int64_t at = 0; at < size && run.samples() > 0; at += kRunLength) {
    const int64_t count = std::min(kRunLength, size - at);
    root_mean_square(run.from(at), count, spreads.data());
    double* worst = run[kWorst] + at;
    // No sample can stand for a jump to an infinity, as by a mask that is in doubt or a code that may overflow.
    for (int64_t i = 0; i < count; ++i)
      worst[i] = (kReach * spreads[i] < worst[i]) & is_finite(worst[i]) ? kReach * spreads[i] : worst[i];
  }
}

}  // namespace normcheck::formula
