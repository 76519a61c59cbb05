#pragma once

#include <span>

namespace normcheck {

// log_softmax to some 14 digits, with the same bits on every machine, which libm does not promise. It makes inputs.
void portable_log_softmax(std::span<const double> x, std::span<double> logp);

}  // namespace normcheck
