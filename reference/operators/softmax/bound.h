// The errors that a sound f32 log_softmax may make on one row. docs/bounds.md derives them.
#pragma once

#include "reference/bound/bounded.h"
#include "reference/description/operator.h"

namespace normcheck {

// These take the exact value, and add its bound.
Bounded bound_log_softmax(Array logp, const Array& x, const Contract& contract, int64_t row);
Bounded bound_log_softmax_gradient(Array dx, const Bounded& logp, const Bounded& dy, const Contract& contract,
                                   int64_t row);

// For a gradient that is taken from the logits x.
void add_gradient_of_maximum(Bounded& dx, const Array& x, const Contract& contract, int64_t row);

std::vector<Tightening> softmax_tightenings(const Problem& problem);

}  // namespace normcheck
