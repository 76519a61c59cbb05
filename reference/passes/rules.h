// Finds the parts of a graph that have a given form, and replaces them.
#pragma once

#include "reference/language/interpreter.h"

namespace normcheck::formula {

bool has_match(const Terms& targets, std::string_view pattern);

// The targets after each rule of the scope's mutation in turn. Throws InputError where a replacement does not fit.
Terms with_rules(Scope& scope, Terms targets);

}  // namespace normcheck::formula
