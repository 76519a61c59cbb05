#pragma once

#include "reference/language/mutation.h"

namespace normcheck::formula {

// Makes the mutations that are of nodes. The interpreter makes those that are of a formula's text.
Terms mutated(const Terms& targets, const Mutation& mutation);
// Whether it applies to the nodes of a gradient too. To make it twice then changes nothing.
bool mutates_gradients(const Mutation& mutation);

}  // namespace normcheck::formula
