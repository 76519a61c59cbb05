// The table of elementwise functions.
#pragma once

#include <array>

#include "reference/formula/primitives/value.h"

namespace normcheck::formula {

// The operands of a function, which are a, b and c in its formulas.
struct Arguments {
  std::array<const double*, 3> values;
  Index size;
  const Format* type;  // of the result
};

struct Function {
  enum class Kind {
    arithmetic,  // on floats or integers
    real,        // on floats, to which it turns integers
    choice,      // the result is an operand, or its negative
    step,        // the result is exact, and jumps
    test,        // the same, and it is true or false
  };

  std::string_view name;
  size_t arity;
  Kind kind;
  Array (*value)(const Arguments&);
  Exact (*exact)(const Exact& a, const Exact& b, const Exact& c);  // null for steps and tests
  Array (*own_error)(const Arguments&, const Array& result);       // null if it has none
  // For each operand, in the language. g is the gradient of the result y.
  std::array<std::string_view, 3> gradients;
  int pole = -1;                      // the operand at whose zero it has one
  bool is_wavy = false;               // the ends of an interval do not show how far it moves within
  bool keeps_error = false;           // of its operand, though not its value
  int64_t Contract::*ulps = nullptr;  // the field that says how accurate a kernel's own form of it is
  bool is_imitation = false;          // it is for variations alone, and no part of the language
};

std::span<const Function> functions();

}  // namespace normcheck::formula
