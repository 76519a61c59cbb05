// Sums whose parts are stored and added in 16 bits, as by split-K and by atomic additions.
#pragma once

#include "reference/bounds/orders.h"

namespace normcheck::formula {

// What a contract admits of one node.
struct Narrowing {
  // For the screen. `count` are the terms that are not zero.
  [[nodiscard]] Summing summing(double count) const;

  int64_t parts = 1;  // at most. With 1 it admits nothing
  Grid grid{};
  bool has_margin = true;
};

Narrowing narrowing_of(const Site& site);

// One such sum in the simulation.
class NarrowSum {
 public:
  explicit NarrowSum(const Narrowing& narrowing) : narrowing_(narrowing) {}

  // Finite terms, in stretches. `start` is what the memory held before.
  void add(Numbers terms, double start);
  // Adds its errors to those of the element, which has the sum and a bound.
  void finish(Run element, size_t node, uint64_t place) const;

 private:
  Narrowing narrowing_;
  Samples errors_{};
  Moments moments_{};
  double start_ = 0;
};

}  // namespace normcheck::formula
