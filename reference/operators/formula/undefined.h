#pragma once

#include "reference/operators/formula/instance.h"

namespace normcheck::formula {

// Follows a NaN from an output back to the step that made it. None if there is none, or if it came with an input.
std::optional<UndefinedStep> undefined_step(const Formula& formula, const Setup& setup, Inputs& inputs);

}  // namespace normcheck::formula
