// Rows of doubles, as Eigen takes them.
#pragma once

#include <Eigen/Core>
#include <span>

namespace normcheck {

using Array = Eigen::ArrayXd;

inline Eigen::Map<const Array> view(std::span<const double> values) {
  return {values.data(), static_cast<Eigen::Index>(values.size())};
}

inline std::span<const double> span_of(const Array& values) { return {values.data(), values.data() + values.size()}; }

}  // namespace normcheck
