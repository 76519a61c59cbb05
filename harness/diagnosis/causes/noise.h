// Atomic additions come in any order, and a chip's tanh has a table of its own, so their errors cannot be imitated.
// They are known by their size at each element, and by marks that other faults lack.
#pragma once

#include "harness/diagnosis/causes/likeness.h"

namespace normcheck {

// None if there are too few elements to tell.
std::optional<bool> is_noise(const ErrorPattern& pattern, const Noise& noise, const std::string& contract);

}  // namespace normcheck
