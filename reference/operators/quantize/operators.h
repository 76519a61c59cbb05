#pragma once

#include "reference/description/operator.h"

namespace normcheck {

Operator quantize_operator();
Operator dequantize_operator();

}  // namespace normcheck
