#pragma once

#include <filesystem>

#include "reference/description/operator.h"

namespace normcheck {

// A formula as it travels, and as a run stores it: its file's name, and its text.
using FormulaText = std::pair<std::string, std::string>;

bool is_formula_file(std::string_view name);
// An operator by its name, or the formula in a file. Throws InputError.
const Operator& operator_or_formula(const std::string& name, const std::filesystem::path& folder = {});

// Of those of the operators that are formulas, each once. Unknown names are passed over.
std::vector<FormulaText> formulas_of(const std::vector<std::string>& ops);
// Throws InputError.
void add_formulas(const std::vector<FormulaText>& formulas);

}  // namespace normcheck
