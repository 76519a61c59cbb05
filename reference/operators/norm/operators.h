#pragma once

#include "reference/description/operator.h"

namespace normcheck {

enum class Norm { layer, rms };

Operator norm_operator(Norm norm);
Operator norm_backward_operator(Norm norm);
Operator quantized_layer_norm_operator();

}  // namespace normcheck
