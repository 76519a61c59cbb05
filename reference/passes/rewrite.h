#pragma once

#include <functional>

#include "reference/graph/graph.h"

namespace normcheck::formula {

// What stands for a node in the new graph. `copy` has the new operands, and is not added yet.
using Rewrite = std::function<Term(Term old, Node copy)>;

// The targets of a new graph, in which each node that they need has gone through `rewrite`, in the same order.
Terms rewritten(const Terms& targets, const Rewrite& rewrite);

// Adds a copy to the graph that it came from.
inline Term kept(Node copy) {
  Graph& graph = *copy.graph;
  return graph.add(std::move(copy));
}

inline bool steers_gradients(Term node) {
  return node->primitive == Primitive::own_gradient || is_call_of(node, "detach");
}

// Has each computation once, and drops what only steers gradients.
Terms merged(const Terms& targets);

}  // namespace normcheck::formula
