// The functions of the language that read or write a part of a tensor.
#pragma once

#include "reference/language/call.h"

namespace normcheck::formula {

Term with_slice_replaced(const Bound& call);
Term scattered_into(const Bound& call, Primitive how);
// In these two, each index names a whole slice.
Term taken_slices(const Bound& call);
Term with_slices(const Bound& call, Primitive how);
Term strided_view(const Bound& call);
Term overwritten(const Bound& call);

}  // namespace normcheck::formula
