// The table of elementwise functions. A row has the value, the slopes, the own error and the gradient.
#pragma once

#include <array>

#include "reference/description/contract.h"
#include "reference/exact/exact.h"
#include "reference/graph/types.h"

namespace normcheck::formula {

// A run of the operands of a function, which are a, b and c in its formulas.
struct Arguments {
  std::array<const double*, 3> values;
  int64_t size;
  const Format* grid;
};

// Where a run's first-order terms go.
struct Linear {
  std::array<double*, 2> slopes;  // by the operands after any condition
  double* own;  // the most that the step itself may lose on finite numbers, or NaN where sound kernels differ
};

// The most that each element of a run may be off, and the variance of that. Null where none can be off.
template <class Number>
struct Spreads {
  Number* worsts;
  Number* variances;
};

struct Function {
  enum class Kind {
    arithmetic,  // on floats or integers
    real,        // on floats, to which it turns integers
    choice,      // the result is an operand, or its negative
    step,        // the result is exact, and jumps
    test,        // the same, and it is true or false
  };

  // What a kernel may round to the call's grid.
  enum class Storing { no, the_value, any_multiple };

  // The first operand that is no condition.
  [[nodiscard]] size_t first_value() const { return has_condition ? 1 : 0; }

  std::string_view name;
  size_t arity;
  Kind kind;
  void (*value)(const Arguments&, double* results);
  void (*linearize)(const Arguments&, const double* results, Linear);
  // The results with their spreads, to first order, from those of the operands that have slopes.
  void (*screen)(const Arguments&, const std::array<Spreads<const double>, 2>&, double* results, Spreads<double>);
  Exact (*exact)(const Exact& a, const Exact& b, const Exact& c);  // null for steps and tests
  // For each operand, in the language. g is the gradient of the result y.
  std::array<std::string_view, 3> gradients;

  bool has_condition = false;
  int pole = -1;                      // the operand at whose zero it has one
  bool is_wavy = false;               // the ends of an interval do not show how far it moves within
  bool is_on_bits = false;            // of integers
  bool keeps_error = false;           // of its operand, though not its value
  int64_t Contract::*ulps = nullptr;  // the field that says how accurate a kernel's own form of it is
  Storing storing = Storing::no;
  bool may_lose = false;      // it adds an error of its own, though it is no arithmetic
  bool is_imitation = false;  // it really rounds, and is for mutations alone
  bool is_offered = true;     // by the language
};

std::span<const Function> functions();

}  // namespace normcheck::formula
