#pragma once

#include "reference/operator/operator.h"

namespace normcheck {

Operator norm_linear_operator();
Operator norm_linear_backward_operator();

}  // namespace normcheck
