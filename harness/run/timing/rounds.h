// From the rounds of one kernel on one case to its figures.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "harness/run/timing/estimate.h"

namespace normcheck {

struct Round {
  [[nodiscard]] Disturbance disturbance() const { return std::max(own.disturbance, copy.disturbance); }
  [[nodiscard]] double gauge() const { return std::fmax(own.gauge.usual, copy.gauge.usual); }

  Lap own;
  Lap copy;
};

struct Figures {
  Estimate nanoseconds;  // none if it could not be timed
  double copy_nanoseconds = kNoFigure;
  double cpu_nanoseconds = kNoFigure;
  double gauge = kNoFigure;
  Estimate vs_copy;
  std::string note;
  bool is_core_shared = false;  // in so many rounds that they had to count
};

// `free_gauge` is the least that the gauge has read in the whole run. There must be a round.
Figures figures_of(std::vector<Round> rounds, double free_gauge);

}  // namespace normcheck
