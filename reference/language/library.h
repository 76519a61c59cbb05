// The functions of the language.
#pragma once

#include "reference/language/interpreter.h"

namespace normcheck::formula {

// Throws InputError.
Term call(Scope& scope, const std::string& name, const std::vector<Argument>& arguments);

}  // namespace normcheck::formula
