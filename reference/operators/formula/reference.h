#pragma once

#include "reference/operators/formula/instance.h"

namespace normcheck::formula {

// Gives the outputs of the formula as it is set up. The formula must outlive it.
std::unique_ptr<Reference> make_reference(const Formula& formula, const Setup& setup,
                                          std::shared_ptr<const Recording> recording, Inputs& inputs, bool is_exact);

}  // namespace normcheck::formula
