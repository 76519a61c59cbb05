#pragma once

#include "reference/graph/graph.h"

namespace normcheck::formula {

// Kernels rarely take a variance, a softmax, a mask or a product with a bias as a formula spells it. This finds those,
// however they are spelt, and gives each what the simulation of the other methods needs.
Terms with_methods(const Terms& targets);

}  // namespace normcheck::formula
