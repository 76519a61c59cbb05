#pragma once

#include "reference/operators/by_hand/bounded.h"
#include "reference/operators/by_hand/row_sums.h"
#include "reference/operators/norm/formula.h"
#include "reference/operators/norm/operands.h"

namespace normcheck {

// The errors that a sound f32 norm may make on one row. docs/bounds.md derives them.
class NormBound {
 public:
  // What an explanation leaves open about the statistics; see Step.
  struct Doubt {
    double mean = 0;
    double rstd = 0;
  };

  NormBound(const NormOperands& operands, int64_t index, const Array& x, const Normalized<double>& row, Doubt doubt,
            bool may_fall_short = false);  // see RowSums

  [[nodiscard]] BoundedScalar mean() const;
  [[nodiscard]] BoundedScalar rstd() const { return {row_.rstd, row_.rstd * rho_, 0, status_}; }
  [[nodiscard]] auto xhat_error() const { return xhat_floor_ + xhat_slope_ * row_.xhat.abs(); }
  [[nodiscard]] BoundStatus status() const { return status_; }

  // How far xhat moves if it is taken from a sum that was saved in 16 bits. Empty where there is no such sum.
  [[nodiscard]] Array xhat_drift() const;
  // Decided, even if the bound on its sums has fallen short.
  [[nodiscard]] bool is_far_from_too_wide() const {
    return status_ == BoundStatus::decided && std::max(rho_, row_.rstd * e_mean_) < kTooWide / 16;
  }
  // Of y. It needs no xhat.
  [[nodiscard]] Outline outline() const {
    return {span_of(x_), span_of(operands_.gain), span_of(operands_.beta), row_.mean, row_.rstd, xhat_floor_,
            xhat_slope_};
  }
  // These take the exact value, and add its bound. dy may itself be the result of arithmetic.
  [[nodiscard]] Bounded y(Array value) const;
  [[nodiscard]] Bounded dx(Array value, const Bounded& dy) const;

 private:
  // Sets e_mean_, and returns the error of the variance.
  double bound_moments();

  const NormOperands& operands_;
  const Array& x_;
  const Normalized<double>& row_;
  RowSums sums_;
  double mean_size_;  // |mean|, of the raw codes too where x is codes
  double e_mean_ = 0;
  double rho_ = 0;  // the relative error of rstd
  double xhat_floor_ = 0;
  double xhat_slope_ = 0;
  BoundStatus status_ = BoundStatus::decided;
};

}  // namespace normcheck
