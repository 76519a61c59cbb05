// Formula and bound together, as the steps from which the references of norms and of chains are built.
#pragma once

#include "reference/description/tap.h"
#include "reference/operators/norm/bound.h"
#include "reference/operators/norm/description.h"

namespace normcheck {

// One row, normalized.
template <class S>
class NormRow {
 public:
  NormRow(const NormOperands& operands, int64_t index)
      : operands_(operands),
        x_(operands.x(index)),
        normalized_(with_taps(normalize<S>(as<S>(x_), operands.eps, operands.centred), index)),
        in_double_(in_double(normalized_)),
        bound_(operands, index, x_, in_double_, doubt_) {}
  NormRow(const NormRow&) = delete;
  NormRow& operator=(const NormRow&) = delete;

  [[nodiscard]] const Normalized<S>& normalized() const { return normalized_; }
  [[nodiscard]] const NormBound& bound() const { return bound_; }

  [[nodiscard]] Bounded y() const {
    return bound_.y(to_double(affine<S>(normalized_.xhat, as<S>(operands_.gain), as<S>(operands_.beta))));
  }

  [[nodiscard]] Bounded dx(const Bounded& dy) const {
    const Row<S> g = evaluated(as<S>(dy.value) * as<S>(operands_.gain));
    return bound_.dx(to_double(norm_gradient<S>(normalized_, g, operands_.centred)), dy);
  }

 private:
  Normalized<S> with_taps(Normalized<S> row, int64_t index) {
    if constexpr (std::is_same_v<S, double>) {
      std::array<double, 4> told = {row.mean, row.rstd};
      if (operands_.inputs.tap(Step::statistics, index, told, span_of(x_))) {
        const double variance = std::fmin(row.variance, 1 / (told[1] * told[1]));  // eps may not be in it
        row = {told[0], variance, told[1], (x_ - told[0]) * told[1]};
        doubt_ = {told[2], told[3]};
      }
    }
    row.xhat = tapped<S>(operands_.inputs, Step::xhat, index, std::move(row.xhat), x_);
    return row;
  }

  const NormOperands& operands_;
  NormBound::Doubt doubt_;
  Array x_;
  Normalized<S> normalized_;
  decltype(in_double(normalized_)) in_double_;
  NormBound bound_;
};

// dgamma and dbeta.
template <class S>
class WeightGradients {
 public:
  explicit WeightGradients(const NormOperands& operands)
      : problem_(operands.problem),
        grids_(operands.gradient_grids),
        dgamma_(problem_.cols(), operands.contract, problem_.rows()),
        dbeta_(problem_.cols(), operands.contract, problem_.rows()) {}

  void add(const NormRow<S>& row, const Bounded& dy) {
    const Array xhat = evaluated(as<double>(row.normalized().xhat).abs());
    // xhat; the product, and the product with rstd where that comes last; dy; a term flushed to zero.
    const Array error =
        evaluated((dy.value.abs() + dy.slack()) * (row.bound().xhat_error() + 2 * u * xhat) + dy.error * xhat + kFlush);
    Array allowance = dy.allowance_times(xhat);
    const Array drift = row.bound().xhat_drift();
    BoundStatus status = joint(row.bound().status(), dy.status);
    if (!grids_.empty()) {
      allowance = stored_terms(dy, {xhat, row.bound().xhat_error(), drift}, error);
      if (status == BoundStatus::decided && allowance.isInf().any()) status = BoundStatus::overflows;
    } else if (drift.size() != 0) {
      allowance = dy.value.abs() * drift;  // beside a residual, dy is an input and has none of its own
    }
    dgamma_.add(evaluated(as<S>(dy.value) * row.normalized().xhat), error, allowance, status);
    dbeta_.add(as<S>(dy.value), dy.error, dy.allowance, dy.status);
  }

  void finish(const Sink& sink) const {
    if (problem_.flag("gamma")) give("dgamma", dgamma_.total(), sink);
    if (has_beta(problem_)) give("dbeta", dbeta_.total(), sink);
  }

 private:
  // How far storing xhat, and then its product with dy, can move each term.
  [[nodiscard]] Array stored_terms(const Bounded& dy, Bounded factor, const Array& error) const {
    const Array& xhat = factor.value;
    for (const Grid& grid : grids_) factor.may_round(grid);
    Bounded terms{dy.value * xhat, error, (dy.value.abs() + dy.slack()) * factor.allowance};
    if (dy.allowance.size() != 0) terms.allowance += dy.allowance * xhat;
    for (const Grid& grid : grids_) terms.may_round(grid);
    return terms.allowance;
  }

  void give(std::string_view output, Bounded sum, const Sink& sink) const {
    if (problem_.sets("cast")) sum.may_pass_through(problem_.type("cast").grid());  // before the cast is undone
    sink(output, sum.expected());
  }

  const Problem& problem_;
  std::vector<Grid> grids_;
  ColumnSum<S> dgamma_;
  ColumnSum<S> dbeta_;
};

}  // namespace normcheck
