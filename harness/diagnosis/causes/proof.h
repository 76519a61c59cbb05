// A cause that gives only a size fits every fault of that size. So the pattern of the errors must bear it out.
#pragma once

#include "harness/diagnosis/causes/likeness.h"

namespace normcheck {

// The patterns are those of the failing cases.
bool bear_out(std::span<const ErrorPattern* const> patterns, Proof proof);

}  // namespace normcheck
