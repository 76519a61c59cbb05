// The [options] of a formula's file.
#pragma once

#include "reference/language/formula.h"
#include "support/files/toml.h"

namespace normcheck::formula {

// Throws InputError.
void read_options(Formula& formula, const TomlNode& table);
void read_roundings(Formula& formula, const TomlNode& table);

inline bool is_number(const Option& option) {
  return option.kind == Option::Kind::number || option.kind == Option::Kind::integer;
}

}  // namespace normcheck::formula
