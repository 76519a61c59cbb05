#pragma once

#include <cstdint>
#include <limits>
#include <vector>

namespace normcheck {

inline constexpr double kNoFigure = std::numeric_limits<double>::quiet_NaN();

struct Estimate {
  double median = kNoFigure;
  double low = kNoFigure;
  double high = kNoFigure;
};

// How far other programs got in the way of a timing.
enum class Disturbance {
  none,
  corrected,  // it was preempted, so its CPU time stands for it
  unknown,    // it was preempted, but it waits or has threads, so CPU time says too little
};

// See gauge.h. It has no unit, and a free core always gives the same.
struct Gauge {
  double usual = kNoFigure;
  double least = kNoFigure;
};

// One sample of the time of a call.
struct Lap {
  double nanoseconds = kNoFigure;
  double cpu_nanoseconds = kNoFigure;  // of all threads
  Disturbance disturbance = Disturbance::none;
  Gauge gauge;
};

double median(std::vector<double> samples);

// The chance of `heads` or more in `tosses` of a fair coin.
double chance_of(int64_t heads, int64_t tosses);

// The median, between the two samples that hold the true one with a chance of 95% or more, whatever the distribution.
// Fewer than six samples cannot reach that, and give their whole range.
Estimate estimate(std::vector<double> samples);

}  // namespace normcheck
