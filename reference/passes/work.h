#pragma once

#include "reference/graph/graph.h"

namespace normcheck::formula {

// About how many operations it takes to bound the targets. Suites choose their cases by it, so a change to it changes
// what users' nightly runs hold.
double work_for(const Terms& targets, const Format& dtype);

}  // namespace normcheck::formula
