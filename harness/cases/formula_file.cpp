#include "harness/cases/formula_file.h"

#include "support/files/text_file.h"
#include "support/input_error.h"

namespace normcheck {

bool is_formula_file(std::string_view name) { return lowercase(name).ends_with(".toml"); }

const Operator& operator_or_formula(const std::string& name, const std::filesystem::path& folder) {
  return is_formula_file(name) ? add_formula(read_text_file(folder / name), folder / name) : find_operator(name);
}

void add_formulas(const std::vector<FormulaText>& formulas) {
  for (const auto& [file, text] : formulas) add_formula(text, file);
}

}  // namespace normcheck
