// Clumsy but sound ways to take a sum, really carried out in f32. Each sample scales the terms by a factor between 1
// and 2, so that it rounds on a grid of its own.
#pragma once

#include "reference/bounds/planes.h"

namespace normcheck::formula {

using Numbers = std::span<const double>;

// No sound kernel gives one accumulator more terms than a large vocabulary has.
inline constexpr int64_t kMostTerms = 9 << 15;

// What a contract promises of a sum.
struct Spread {
  // So many accumulators at least share a sum of n terms.
  [[nodiscard]] int64_t parts(int64_t n) const { return std::max(lanes, (n + depth - 1) / depth); }

  int64_t lanes = 1;
  int64_t depth = kMostTerms;
};

// Of the terms that are not zero: how many they are, the sum of their magnitudes, and that of their squares.
struct Moments {
  double count;
  double sizes;
  double squares;
};

Moments moments_of(Numbers terms);

// For the screen: the variance of a sum S of `count` terms t that are not zero is of_total S^2 + of_squares sum(t^2).
struct Summing {
  Summing operator+(const Summing& other) const { return {of_total + other.of_total, of_squares + other.of_squares}; }

  double of_total;
  double of_squares;
};

// In some orders the partial sums stray far, and each is rounded. So the error's tail is only exponential: of a million
// sums, one is off by 11 standard deviations. With this weight on the straying, the screen clears about 13 of them, and
// the simulation 18, which one sum in 10^10 exceeds.
inline constexpr double kStraying = 6;

// Keeps the order or method that loses most.
class WorstOrder {
 public:
  void consider(const Samples& errors);
  [[nodiscard]] const Samples& errors() const { return errors_; }

 private:
  Samples errors_{};
  double squares_ = 0;
};

// All of these take finite numbers, and at most kMostTerms of them.

// Forward, backward, in lanes, with the largest terms at the ends, and on top of `start` unless that is 0.
void add_in_each_order(Numbers terms, double start, Spread spread, WorstOrder& worst);
// In blocks that are aligned to their largest term and cut towards zero, as tensor cores add.
Samples errors_of_unit(Numbers terms, double start, int64_t sum_bits, int64_t promote_every);

// One after the other, each rounded to the grid, and so is each total but the last. No range limits them.
Samples errors_of_adding_on(Grid grid, Numbers terms, double start);

// What a method loses on the sum of x, and on the sum of the squares of x - mean.
struct MomentErrors {
  Samples sum;
  Samples squares;
};
MomentErrors errors_of_welford(Numbers x, Spread spread);
// In one pass over x - pivot.
MomentErrors errors_of_shifting(Numbers x, double pivot, Spread spread);

// Adds to the samples of each partial sum what adding one by one has lost by then. It takes any number of terms.
void add_errors_of_running_sums(Numbers terms, Run sums);

}  // namespace normcheck::formula
