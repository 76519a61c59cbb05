#pragma once

#include "reference/description/operator.h"

namespace normcheck {

inline const Shape kUsualLogits = {32, 32000};

Operator log_softmax_operator();
Operator log_softmax_backward_operator();
Operator cross_entropy_operator();
Operator cross_entropy_backward_operator();

}  // namespace normcheck
