#pragma once

#include "reference/operator/operator.h"

namespace normcheck {

// `norm` is "layer_norm" or "rms_norm".
Operator norm_operator(const std::string& norm);
Operator norm_backward_operator(const std::string& norm);
Operator quantized_layer_norm_operator();

}  // namespace normcheck
