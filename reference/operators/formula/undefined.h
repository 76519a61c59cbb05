// Where a formula makes a NaN, and where it takes minus infinity.
#pragma once

#include "reference/operators/formula/instance.h"

namespace normcheck::formula {

// Follows a NaN from an output back to the step that made it. None if there is none, or if it came with an input.
std::optional<UndefinedStep> undefined_step(const Formula& formula, const Setup& setup, Inputs& inputs);

// The inputs that are logits or their masks: they become an exponent with nothing but sums, choices and fixed factors
// on the way.
std::vector<std::string> logits_of(const Formula& formula, const Setup& setup);

}  // namespace normcheck::formula
