// How many elements of an output are wrong, and where they lie.
#pragma once

#include <string>
#include <vector>

#include "reference/description/problem.h"

namespace normcheck {

class WrongElements {
 public:
  // An axis may have a name, or an empty one.
  WrongElements(Shape shape, std::vector<std::string> names);

  // By its number in the order of the rows.
  void add(int64_t element);

  [[nodiscard]] int64_t count() const { return count_; }
  // "the last 3 columns", or "index 2 of heads, and the rows from 128 on". Empty if they show no pattern.
  [[nodiscard]] std::string pattern() const;

 private:
  [[nodiscard]] std::string pattern_along(size_t axis) const;

  Shape shape_;
  std::vector<std::string> names_;
  std::vector<std::vector<bool>> touched_;  // for each axis, the indices at which some are
  int64_t count_ = 0;
};

}  // namespace normcheck
