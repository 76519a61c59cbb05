// What becomes of the near ties in an order.
#pragma once

#include "reference/graph/graph.h"

namespace normcheck::formula {

// Where a target has the places of an order, the graph goes on with those of the kernel, if they can be right. So its
// other outputs must agree with them. `answers` has the kernel's for each target, or null.
Terms following(const Terms& targets, const Terms& answers);

// Each order settles its ties in one way. See Ranking.
Terms turned(const Terms& targets, int turn);

bool has_order(const Terms& targets);

}  // namespace normcheck::formula
