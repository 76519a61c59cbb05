#pragma once

#include "reference/description/operator.h"

namespace normcheck {

// Both passes of each formula in files/, which the build puts into the program.
std::vector<Operator> operators_from_files();

}  // namespace normcheck
