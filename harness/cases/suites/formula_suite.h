#pragma once

#include "harness/cases/case.h"

namespace normcheck {

// What a stock suite stands for where the operator is a formula, which no file of ours can list. All of the cases
// have the settings `common`.
std::vector<Case> formula_cases(const Operator& op, std::string_view suite, const Settings& common);

}  // namespace normcheck
