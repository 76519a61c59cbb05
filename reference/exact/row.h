// What formulas are written in. The scalar S is double for the fast reference, and Exact for the exact one.
#pragma once

#include <Eigen/Core>
#include <span>

#include "reference/exact/exact.h"

template <>
struct Eigen::NumTraits<normcheck::Exact> : Eigen::GenericNumTraits<normcheck::Exact> {
  enum { IsInteger = 0, IsSigned = 1, RequireInitialization = 1, ReadCost = 10, AddCost = 100, MulCost = 100 };
};

namespace normcheck {

template <class S>
using Row = Eigen::Array<S, Eigen::Dynamic, 1>;
using Array = Row<double>;

inline Eigen::Map<const Array> view(std::span<const double> values) {
  return {values.data(), static_cast<Eigen::Index>(values.size())};
}

inline std::span<const double> span_of(const Array& values) { return {values.data(), values.data() + values.size()}; }

// A row with another scalar. It costs nothing where the scalar is the same.
template <class To, class From>
decltype(auto) as(const Row<From>& row) {
  if constexpr (std::is_same_v<To, From>) {
    return (row);
  } else {
    return Row<To>(row.template cast<To>());
  }
}

inline Array to_double(Array&& row) { return std::move(row); }
inline Array to_double(const Row<Exact>& row) { return as<double>(row); }

}  // namespace normcheck
