// The stage between values and codes with their scales, which follows a formula.
#pragma once

#include "reference/description/operator.h"

namespace normcheck {

// The same operator, whose output y may also be codes under any scaling. Throws InputError if a name is taken.
Operator with_codes(Operator op);
// The way back. The operator's y is codes, to which the zero point and the scales of the call are now applied.
Operator with_scales_applied(Operator op);

}  // namespace normcheck
