// Simulated roundings. They are the same on every run and every machine.
#pragma once

#include "reference/bounds/planes.h"

namespace normcheck::formula {

// In [0, 1).
double chance(uint64_t seed, int sample, int use);

struct Noise {
  const double* sizes;  // the most that each element may lose
  const double* keys;   // equal ones err alike, as equal values really do, and opposite ones oppositely
  int bits = 24;        // of the grid that the keys are rounded on
  // So much again follows the place instead, since a kernel may take another path for the tail of a row.
  double scatter = 0.5;
};

// Adds to each sample the error of rounding the keys, on a grid that is stretched at random. `place` tells the run from
// the node's others.
void add_noise(Run result, int64_t size, const Noise& noise, size_t node, uint64_t place);

// To one element: errors that were simulated, and noise of the size `own` for those that were not.
void add_errors(Run element, const Samples& errors, double own, double scatter, size_t node, uint64_t place);

double root_mean_square(std::span<const double, kSamples> errors);
// Of at most a run's length of elements.
void root_mean_square(Run run, int64_t size, double* results);

// Where the samples show that errors cancel, lowers the worst case to what they show.
void tighten_by_samples(Run run, int64_t size);

}  // namespace normcheck::formula
