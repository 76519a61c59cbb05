#pragma once

#include "reference/operator/operator.h"

namespace normcheck {

Operator quantize_operator();
Operator dequantize_operator();

}  // namespace normcheck
