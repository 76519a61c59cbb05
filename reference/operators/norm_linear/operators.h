#pragma once

#include "reference/description/operator.h"

namespace normcheck {

Operator norm_linear_operator();
Operator norm_linear_backward_operator();

}  // namespace normcheck
