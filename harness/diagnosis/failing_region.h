#pragma once

#include <map>

#include "harness/cases/case.h"

namespace normcheck {

struct FailingRegion {
  std::string text;  // "width not a multiple of 8"; empty if the failures have nothing in common that stands out
  Cases passing_inside;
};

class RegionFinder {
 public:
  // Conditions that all the failures meet, and that so many passing cases do not that it cannot be chance.
  FailingRegion find(const Cases& failed, Cases passed);
  bool has_finite_values(const Case& test_case) { return std::isfinite(values_of(test_case).largest); }

 private:
  struct Condition;
  // The largest of each over the first rows of the main input.
  struct Values {
    double largest;
    double offset;  // |mean| over the standard deviation
  };

  const Values& values_of(const Case& test_case);
  std::vector<Condition> common_to(const Cases& failed);

  std::map<std::string, Values> values_;
};

}  // namespace normcheck
