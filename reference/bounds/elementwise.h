// A function of the table on a run of elements.
#pragma once

#include "reference/bounds/planes.h"
#include "reference/graph/functions.h"

namespace normcheck::formula {

class Elementwise {
 public:
  using Operands = std::array<Run, 3>;  // the last is repeated

  explicit Elementwise(const Site& site);

  // The result may be off though no operand is.
  [[nodiscard]] bool rounds() const { return rounds_; }

  void compute(const Operands& operands, const Run& result, int64_t size) const;
  // The values too.
  void screen(const Operands& operands, const Run& result, int64_t size) const;
  // These take a result that has its values. `place` tells the run from the node's others.
  void simulate(const Operands& operands, Run result, int64_t size, uint64_t place) const;
  // For operands with no errors: whether the result has none either.
  [[nodiscard]] bool is_sure(const Operands& operands, Run result, int64_t size) const;

 private:
  struct Terms {
    std::array<Scratch, 2> slopes;
    Scratch own;
  };

  // How far a result moves as its operands move within their errors.
  struct Movement {
    Scratch worst;
    std::array<Scratch, 3> rises;  // for each operand, from its value to the upper end
    Scratch bends;                 // from the value to the mean of the corners
  };

  [[nodiscard]] Arguments arguments_of(const Operands& operands, int64_t size) const;
  [[nodiscard]] bool jumps() const {
    return (function_.kind >= Function::Kind::step && !function_.keeps_error) || function_.has_condition;
  }
  // What a contract allows beyond the usual accuracy, or takes off that.
  [[nodiscard]] double coarser_by(double value) const {
    return is_finite(value) ? 2 * more_ulps_ * u * std::abs(value) : 0;
  }
  void linearize(const Operands& operands, const double* results, int64_t size, Terms& terms) const;

  // elementwise_samples.cpp
  void move_to_corners(const Operands& operands, const double* results, int64_t size, Movement& moved) const;
  void add_unseen_by_corners(size_t operand, const double* errors, int64_t size, double* worst) const;
  void move_by_bits(const Operands& operands, int64_t size, double* worst) const;
  void carry_by_slopes(const Operands& operands, const Terms& terms, Movement& moved, Run result, int64_t size) const;
  void add_second_order(const Operands& operands, const double* bends, Run result, int64_t size) const;
  void add_own_noise(const double* first, const double* rest, double* own, Run result, int64_t size,
                     uint64_t place) const;

  // elementwise_edges.cpp
  void add_own_of_edges(const Operands& operands, Run result, int64_t size, double* own) const;
  void settle_states(const Operands& operands, Run result, int64_t size) const;
  void settle_state(const Operands& operands, Run result, int64_t at) const;
  void settle_minus_infinity(const Operands& operands, Run result, int64_t at) const;

  const Site site_;
  const Function& function_;
  const Format* grid_;
  bool rounds_;
  bool is_integer_;
  bool may_meet_masks_ = false;
  bool may_be_regrouped_ = false;
  bool is_centring_ = false;  // it takes off a mean, and no sound way makes a number of that at an infinity
  double more_ulps_ = 0;
};

}  // namespace normcheck::formula
