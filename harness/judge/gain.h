// Sums in 16 bits lose more at each element than a gain of 0.5% does. But their errors cancel over many elements, and
// a gain does not. So under such a contract the errors are also averaged.
#pragma once

#include <optional>

#include "harness/judge/stored.h"
#include "reference/description/operator.h"
#include "reference/description/tiles.h"

namespace normcheck {

// Both are shares of the exact values.
struct Gain {
  double found;
  double allowed;
};

// None unless the output has a gain that is more than allowed. The tiles are those of the problem under that contract.
std::optional<Gain> undue_gain(const Problem& problem, const Contract& settled, Tiles& tiles, const Stored& output,
                               const std::vector<Stored>& inputs);

}  // namespace normcheck
