// Where a result is next to nothing beside the terms of its sums.
#pragma once

#include "reference/graph/graph.h"

namespace normcheck::formula {

// In the place of each element of the targets: the size that its sums would give it if their terms did not cancel, or
// -1 if it is more than `share` of that. Only the values of the results mean anything.
Terms sizes_of_terms(const Terms& targets, double share);

}  // namespace normcheck::formula
