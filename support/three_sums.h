#pragma once

#include <array>
#include <numeric>

#include "support/vectorized.h"

namespace normcheck {

// In one pass, and in the same order on every machine. `terms_at` gives the three terms of a place.
template <class TermsAt>
NORMCHECK_VECTORIZED std::array<double, 3> three_sums(size_t size, TermsAt terms_at) {
  using Lanes = std::array<double, 8>;
  std::array<Lanes, 3> lanes{};
  const auto add = [&](size_t lane, size_t place) {
    const std::array<double, 3> terms = terms_at(place);
    lanes[0][lane] += terms[0];
    lanes[1][lane] += terms[1];
    lanes[2][lane] += terms[2];
  };
  const size_t whole = size / 8 * 8;
  for (size_t start = 0; start < whole; start += 8) {
#pragma GCC unroll 1
    for (size_t lane = 0; lane < 8; ++lane) add(lane, start + lane);
  }
  for (size_t i = whole; i < size; ++i) add(i - whole, i);
  const auto total = [](const Lanes& all) { return std::accumulate(all.begin(), all.end(), 0.0); };
  return {total(lanes[0]), total(lanes[1]), total(lanes[2])};
}

}  // namespace normcheck
