#pragma once

#include <filesystem>

#include "reference/operators/formula/formulas.h"

namespace normcheck {

bool is_formula_file(std::string_view name);
// An operator by its name, or the formula in a file. Throws InputError.
const Operator& operator_or_formula(const std::string& name, const std::filesystem::path& folder = {});

// Throws InputError.
void add_formulas(const std::vector<FormulaText>& formulas);

}  // namespace normcheck
