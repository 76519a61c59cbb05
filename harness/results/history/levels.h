// The steps and drifts in a series of noisy figures. All are logarithms.
#pragma once

#include <cstddef>
#include <vector>

namespace normcheck {

// The standard deviation of the noise, from the differences between neighbours. Steps do not affect it.
double noise_in(const std::vector<double>& values);

struct Move {
  size_t from;  // the last value before it
  size_t to;    // the first after it; for a step, the next
  double size;
};

struct Levels {
  std::vector<double> fitted;  // for each value
  std::vector<Move> moves;     // in order
};

// Fits stretches that are level or straight, with no more of them than the noise calls for. A step is a jump of
// `least_step` or more between two. A drift is what the rest add up to, where that is `least_drift` or more over five
// values, or `least_step` over fewer.
Levels find_levels(const std::vector<double>& values, double noise, double least_step, double least_drift);

}  // namespace normcheck
