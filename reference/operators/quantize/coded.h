#pragma once

#include "reference/description/operator.h"

namespace normcheck {

// The same operator, whose output y may also be codes under any scaling.
Operator with_codes(Operator op);

}  // namespace normcheck
