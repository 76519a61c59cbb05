#pragma once

#include "reference/description/contract.h"
#include "reference/graph/graph.h"

namespace normcheck::formula {

// Adds a node for each rounding to fewer bits that the types and the contract admit, but for the last one of each
// output, which the judge makes itself. What is `saved` has been stored, whatever the contract says of steps.
Terms with_roundings(const Terms& outputs, const Terms& saved, const Contract& contract, const Format& dtype);

}  // namespace normcheck::formula
