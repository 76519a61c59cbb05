// exp and log to some 15 digits, with the same bits on every machine, which libm does not promise. Inputs are made with
// them.
#pragma once

#include "reference/exact/row.h"

namespace normcheck {

Array exponentials(const Array& x);
inline Row<Exact> exponentials(const Row<Exact>& x) { return x.exp(); }

// For x >= 1.
double logarithm(double x);
inline Exact logarithm(const Exact& x) { return log(x); }

}  // namespace normcheck
