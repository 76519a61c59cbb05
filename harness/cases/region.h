#pragma once

#include "harness/cases/case.h"

namespace normcheck {

// The cases that meet some conditions, all of them: "cols%8==0,rows>1,dtype==f32|bf16,inputs!=nan,pad>0".
class Region {
 public:
  // Throws InputError.
  Region(std::string_view conditions, const Operator& op);

  [[nodiscard]] bool holds(const Case& subject) const;
  // For "rows" or "cols": the least size from `size` on that meets the conditions, or else the largest that does.
  [[nodiscard]] std::optional<int64_t> nearest(std::string_view field, int64_t size) const;
  // The largest such size; none if there is no limit.
  [[nodiscard]] std::optional<int64_t> most(std::string_view field) const;

 private:
  struct Condition {
    std::string field;
    int64_t modulus = 0;
    std::string relation;
    std::vector<std::string> values;  // in their one spelling
  };

  static Condition parse(const std::string& text, const Operator& op);
  static bool holds(const Condition& condition, std::string actual);
  [[nodiscard]] bool admits(std::string_view field, int64_t size) const;

  std::vector<Condition> conditions_;
};

}  // namespace normcheck
