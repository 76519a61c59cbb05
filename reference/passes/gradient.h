// Reverse-mode differentiation, which adds the gradient's nodes to the same graph.
#pragma once

#include "reference/language/interpreter.h"

namespace normcheck::formula {

// Whether a gradient can pass from the output to any of the inputs.
bool is_reached_from(Term output, const Terms& inputs);

// For each input its gradient, or null if none reaches it. Each seed is an output and the gradient of that.
Terms gradients(Scope& scope, const std::vector<std::pair<Term, Term>>& seeds, const Terms& inputs);

}  // namespace normcheck::formula
