// The inputs of a formula's file, and the conditions on their sizes. These throw InputError.
#pragma once

#include "reference/language/formula.h"
#include "support/files/toml.h"

namespace normcheck::formula {

// Splits at the separators, but not within brackets.
std::vector<std::string> split_outside_brackets(std::string_view text, std::string_view separators);

Input read_input(const TomlNode& field, Options& options);

// relations.cpp
void read_condition(Formula& formula, std::string text);
// Distinct indices need enough places.
void add_relations_of_domains(Formula& formula);

}  // namespace normcheck::formula
