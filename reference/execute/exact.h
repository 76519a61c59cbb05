// The exact stage. A value there is the sum of its three planes: the double, and two for what that lacks.
#pragma once

#include "reference/exact/exact.h"
#include "reference/execute/worker.h"

namespace normcheck::formula {

// Of an element whose double is finite.
Exact exact_at(Run run, int64_t at);
void set_exact(Run run, int64_t at, const Exact& value);

// Gives the result of arithmetic its other two planes.
void add_residuals(const Task& task, const Block& result);

}  // namespace normcheck::formula
