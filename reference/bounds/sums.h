// What a sum itself may lose, in the screen and in the simulation.
#pragma once

#include "reference/bounds/narrow_sums.h"

namespace normcheck::formula {

Spread spread_of(const Site& site);

// A serial sum in a random order, whose partial sums are a drift plus a Brownian bridge. The 4 pays for forming and
// scaling the terms.
inline Summing summing(double count, double parts, double straying = kStraying) {
  const double steps = count / parts;
  return {u * u / 3 * (steps / parts / 3 + 4), u * u / 3 * (straying * steps / 6 + 4)};
}

// The same for a sum of products, with what a matrix unit cuts off and what its parts lose in 16 bits.
Summing summing_products(double count, const Site& site);

// For sums whose order nobody can know, as of a scatter: `sizes` is the sum of the terms' magnitudes.
double unordered_error(double sum, double sizes, double count);

// What a sum is added to, as far as its roundings go. A mask that is near the end of the range swallows any sum.
inline double start_of_sum(double held) { return std::abs(held) < 0x1p100 ? held : 0; }

// One sum in the simulation. Its terms come in stretches of at most kMostTerms.
class SimulatedSum {
 public:
  explicit SimulatedSum(const Site& site) : site_(&site), spread_(spread_of(site)), narrow_(narrowing_of(site)) {}

  // `x` is for a variance. `start` is for a product, and comes with the first stretch.
  void add(Numbers terms, Numbers x = {}, double start = 0);
  // Of a product that is not finite: a kernel may skip what it would multiply by zero, and so lose a NaN.
  void note_zero_factor() { has_zero_factor_ = true; }
  // The element holds the sums of its terms' planes, and gets the sum's own errors. `place` tells it from the others.
  void finish(Run element, uint64_t place) const;

 private:
  void consider_methods(Numbers terms, Numbers x, WorstOrder& worst);

  const Site* site_;
  Spread spread_;
  NarrowSum narrow_;
  Samples errors_{};
  double terms_ = 0;
  double count_ = 0;  // of those that are not zero
  double sizes_ = 0;
  double squares_ = 0;
  double allowance_ = 0;  // for what is not simulated
  std::optional<double> pivot_;
  bool is_plain_ = true;  // the proven bound of additions in any order holds
  bool has_nan_ = false;
  bool has_zero_factor_ = false;
};

// For an element that holds the sums of its terms' planes: settles its state, and says whether it has a bound.
bool settle_sum(Run element, bool has_nan_term, bool admits_nan_at_minus_infinity);

}  // namespace normcheck::formula
