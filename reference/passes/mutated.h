#pragma once

#include "reference/language/interpreter.h"

namespace normcheck::formula {

// Makes the mutations that are of nodes. The interpreter makes those that are of a formula's text. The graph is
// not whole while its gradient is still to come.
Terms mutated(Scope& scope, const Terms& targets, bool is_whole);
// Whether it applies to the nodes of a gradient too. To make it twice then changes nothing.
bool mutates_gradients(const Mutation& mutation);

}  // namespace normcheck::formula
