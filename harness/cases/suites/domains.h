// A formula with a logarithm or a root is undefined on most normal inputs, and a sweep of those would decide nothing.
#pragma once

#include "harness/cases/case.h"

namespace normcheck {

// The step that leaves an output of this case undefined, if there is one and the case is not too large to look for it.
std::optional<UndefinedStep> undefined_in(const Case& test_case);

// The inputs among which minus infinity is ordinary.
std::vector<std::string> masked_inputs(const Operator& op, const Settings& settings);

struct Narrowing {
  Settings settings;  // under which the formula is defined; empty if it needs none, or if none would do
  std::string text;   // empty if it needs none
};

// It narrows as few inputs as it can, and those as little.
Narrowing narrowing_for(const Operator& op);

}  // namespace normcheck
