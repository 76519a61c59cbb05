#pragma once

#include "reference/description/reference.h"
#include "reference/description/rounding.h"
#include "reference/exact/loops.h"

namespace normcheck {

// A row of values with their bounds, on its way through an operator. See Expected for the parts.
struct Bounded {
  static Bounded exactly(Array value);
  // An incoming gradient, which taints what is made from it unless it is finite.
  static Bounded incoming(Array value);

  [[nodiscard]] Expected expected() const { return {span_of(value), span_of(error), span_of(allowance), status}; }
  // Error and allowance together.
  [[nodiscard]] Array slack() const;
  // The allowance times `factor`; empty if that is.
  template <class Factor>
  [[nodiscard]] Array allowance_times(const Factor& factor) const {
    return allowance.size() == 0 ? Array() : Array(allowance * factor);
  }

  void allow(Array more);
  // The kernel may or may not store the values on `grid`.
  void may_round(const Grid& grid);
  // The same for values that go on into sums or a wider type, where one that overflows may become anything.
  void may_pass_through(const Grid& grid);
  // The kernel does store them. Where only one stored value is possible, the bound falls to nothing.
  void must_round(const Grid& grid);

  Array value;
  Array error;
  Array allowance;
  BoundStatus status = BoundStatus::decided;
};

// The same for one value.
struct BoundedScalar {
  [[nodiscard]] Expected expected() const { return {{&value, 1}, {&error, 1}, {&allowance, 1}, status}; }

  double value = 0;
  double error = 0;
  double allowance = 0;
  BoundStatus status = BoundStatus::decided;
};

Array rounded(const Grid& grid, Array values);
// How far storing can move values that are known to within `errors`.
Array reach(const Grid& grid, const Array& values, const Array& errors);

// Adds bounded rows up, down their columns.
template <class S>
class ColumnSum {
 public:
  ColumnSum(Eigen::Index cols, const Contract& contract, int64_t rows)
      : sum_(Row<S>::Zero(cols)),
        error_(Array::Zero(cols)),
        allowance_(error_),
        sizes_(error_),
        relative_error_(column_sum_error(contract, rows)) {}

  // `allowances` may be empty.
  void add(const Row<S>& terms, const Array& errors, const Array& allowances, BoundStatus status) {
    sum_ += terms;
    error_ += errors;
    sizes_ += as<double>(terms).abs() + errors;
    counts_ = counts_ && (errors == 0).all() && (as<double>(terms) == 1).all();
    if (allowances.size() != 0) allowance_ += allowances;
    status_ = joint(status_, status);
  }

  [[nodiscard]] Bounded total() const {
    const bool is_exact = counts_ && (sizes_ <= 0x1p24).all();
    return {as<double>(sum_), error_ + (is_exact ? 0 : relative_error_) * (sizes_ + allowance_), allowance_, status_};
  }

 private:
  Row<S> sum_;
  Array error_;
  Array allowance_;
  Array sizes_;
  bool counts_ = true;  // every term is 1, and ones add exactly in any order
  double relative_error_;
  BoundStatus status_ = BoundStatus::decided;
};

}  // namespace normcheck
