#pragma once

#include "harness/cases/case.h"

namespace normcheck {

// The cases that meet some conditions, all of them: "cols%8==0,rows>1,dtype==f32|bf16,inputs!=nan,pad>0".
class Region {
 public:
  // Throws InputError.
  Region(std::string_view conditions, const Operator& op);

  [[nodiscard]] bool holds(const Case& subject) const;

 private:
  struct Condition {
    std::string field;
    int64_t modulus = 0;
    std::string relation;
    std::vector<std::string> values;  // in their one spelling
  };

  static Condition parse(const std::string& text, const Operator& op);
  static bool holds(const Condition& condition, const Case& subject);

  std::vector<Condition> conditions_;
};

}  // namespace normcheck
