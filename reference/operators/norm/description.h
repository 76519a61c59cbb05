// The options and tensors that all operators with a norm in them share.
#pragma once

#include "reference/operators/norm/operators.h"

namespace normcheck {

// eps, gamma, beta, zero_centered and gamma_spread.
Options affine_options(bool beta_by_default);
// Those, and what a norm's forward and backward pass both take beside: dims, weight_type, cast, residual and its type.
Options norm_options(Norm norm);

std::string name_of(Norm norm);
std::vector<Tightening> norm_tightenings(const Problem& problem);
Forks norm_forks(const Problem& problem);
void check_norm_options(const Problem& problem);
// The type of y and of dy.
const Format& result_type(const Problem& problem);

bool is_centred(const Problem& problem);
bool has_beta(const Problem& problem);

Tensors weight_tensors(const Problem& problem, const Format& type, bool with_beta);
Tensors weight_gradient_tensors(const Problem& problem, const Format& type);
// mean and rstd as a forward pass over `source` saved them.
Tensors saved_statistics(const Problem& problem, const std::string& source);
// The incoming gradient that the option `dy` asks for. A correlated one follows `source`.
Fill fill_dy(const Problem& problem, const std::string& source);

}  // namespace normcheck
