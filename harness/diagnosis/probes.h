// Choosing the few cases that causes are tested on.
#pragma once

#include "harness/cases/case.h"
#include "harness/run/workers/messages.h"

namespace normcheck {

// Some from all over those that are cheap, and the smallest in any event.
Cases probes_among(Cases cases, size_t most);

// Cheap ones whose sizes lie among those of the failures.
Cases of_like_size(Cases cases, const Cases& failed);

// A small one for each kind of input.
Cases controls_among(Cases cases);

// Ordinary inputs at a shape of models, with the options of `model`.
std::optional<Case> usual_case(const Case& model, const KernelInfo& kernel);

}  // namespace normcheck
