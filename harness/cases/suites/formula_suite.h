#pragma once

#include "harness/cases/case.h"

namespace normcheck {

// What a stock suite stands for where the operator is a formula, which no file of ours can list.
std::vector<Case> formula_cases(const Operator& op, std::string_view suite);

}  // namespace normcheck
