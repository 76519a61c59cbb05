#pragma once

#include "harness/cases/case.h"

namespace normcheck {

// The cases that meet some conditions, all of them: "cols%8==0,rows>1,dtype==f32|bf16,inputs!=nan,pad>0".
struct Region {
  struct Condition {
    std::string field;
    int64_t modulus = 0;
    std::string relation;
    std::vector<std::string> values;  // in their one spelling
  };

  // The sizes that the operator's dimensions can have.
  static Region of_sizes(const Operator& op);
  // Narrows it. Throws InputError.
  Region& add(std::string_view more, const Operator& op);

  [[nodiscard]] bool holds(const Case& test_case) const;
  // The least size of a dimension, from `size` on, that meets the conditions; or else the largest that does.
  [[nodiscard]] std::optional<int64_t> nearest(std::string_view field, int64_t size) const;
  // The largest such size; none if there is no limit.
  [[nodiscard]] std::optional<int64_t> most(std::string_view field) const;

  std::vector<Condition> conditions;
};

}  // namespace normcheck
