// Eigen uses the instruction set that it is compiled for, and adds in an order that depends on it. These loops take its
// expressions, use the best set at hand, and give the same bits on every machine. Inputs are made with them, so the
// order of a sum must never change.
#pragma once

#include <array>

#include "reference/exact/row.h"
#include "support/vectorized.h"

namespace normcheck {

template <class Terms>
NORMCHECK_VECTORIZED void evaluate_into(const Terms& terms, typename Terms::Scalar* __restrict values) {
  for (Eigen::Index i = 0, size = terms.size(); i < size; ++i) values[i] = terms.coeff(i);
}

template <class Terms>
Array evaluated(const Terms& terms) {
  Array values(terms.size());
  evaluate_into(terms, values.data());
  return values;
}

template <class Terms>
NORMCHECK_VECTORIZED typename Terms::Scalar sum_of(const Terms& terms) {
  constexpr Eigen::Index kLanes = 16;
  const Eigen::Index size = terms.size();
  std::array<typename Terms::Scalar, kLanes> lanes{};
  Eigen::Index i = 0;
  for (; i + kLanes <= size; i += kLanes) {
#pragma GCC unroll 16
    for (Eigen::Index lane = 0; lane < kLanes; ++lane) lanes[lane] += terms.coeff(i + lane);
  }
  typename Terms::Scalar sum = 0;
  for (; i < size; ++i) sum += terms.coeff(i);
  for (const auto& lane : lanes) sum += lane;
  return sum;
}

template <class Terms>
typename Terms::Scalar mean_of(const Terms& terms) {
  return sum_of(terms) / static_cast<double>(terms.size());
}

}  // namespace normcheck
