#pragma once

#include "reference/exact/row.h"

namespace normcheck {

// How often an online softmax rescales each term: the rises of its lane's running maximum that come after it.
Array rescales(const Array& x);

}  // namespace normcheck
