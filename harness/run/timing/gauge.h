// Shows whether the core is shared. A program on its other hardware thread, perhaps in another virtual machine, makes a
// kernel up to twice as slow for seconds on end, and neither CPU time nor context switches tell of it.
#pragma once

#include "harness/run/timing/estimate.h"

namespace normcheck {

// No-ops are limited only by how many instructions the core takes in, so they lose more to a sibling than kernels do. A
// chain of multiplications loses next to nothing, and divides out the clock rate. Takes about 50 µs.
Gauge read_gauge();

}  // namespace normcheck
