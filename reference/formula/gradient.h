#pragma once

#include "reference/formula/graph.h"

namespace normcheck::formula {

bool is_reached_from(Term output, const Terms& inputs);

// Adds the nodes that reverse mode makes, with the types and so the roundings that autograd has. `seeds` pairs outputs
// with their gradients. An input that no gradient reaches gets null.
Terms gradients(const std::vector<std::pair<Term, Term>>& seeds, const Terms& inputs);

}  // namespace normcheck::formula
