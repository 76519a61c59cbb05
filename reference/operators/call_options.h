// The options that say how a kernel is called, not what it computes. Every operator has them.
#pragma once

#include "reference/description/operator.h"

namespace normcheck {

Operator with_call_options(Operator op);

}  // namespace normcheck
