// The errors that a sound f32 log_softmax may make on one row. docs/bounds.md derives them.
#pragma once

#include "reference/description/operator.h"
#include "reference/operators/by_hand/bounded.h"

namespace normcheck {

// These take the exact value, and add its bound.
Bounded bound_log_softmax(Array logp, const Array& x, const Contract& contract, int64_t row);
Bounded bound_log_softmax_gradient(Array dx, const Bounded& logp, const Bounded& dy, const Contract& contract,
                                   int64_t row, const BoundedScalar& dlse = {});
Bounded bound_softcap(Array z, double cap, const Contract& contract);

// For logits that are themselves off by so much.
void add_errors_of_logits(Bounded& logp, const Array& errors);
// log(sum(exp(z))), which is going to be squared.
BoundedScalar log_sum_exp(const Array& z, const Bounded& logp);
// What label smoothing adds to a row's loss: -sum(spread logp), where `spread` is `share` times the classes' weights.
BoundedScalar smoothing_loss(const Array& spread, double share, const Array& z, const Bounded& logp,
                             const Contract& contract, int64_t row);
// Takes the gradient of the capped logits z back through the cap.
void pass_through_softcap(Bounded& dz, const Bounded& z, double cap);

// For a gradient that is taken from the logits x.
void add_gradient_of_maximum(Bounded& dx, const Array& x, const Contract& contract, int64_t row);

std::vector<Tightening> softmax_tightenings(const Problem& problem);

}  // namespace normcheck
