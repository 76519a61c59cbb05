// The functions of the language.
#pragma once

#include "reference/formula/language/interpreter.h"

namespace normcheck::formula {

// Throws InputError.
Term call(Graph& graph, const std::string& name, const std::vector<Argument>& arguments);

}  // namespace normcheck::formula
