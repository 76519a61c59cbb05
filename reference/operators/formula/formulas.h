// Formulas as operators. This is all that the harness needs of them.
#pragma once

#include "reference/description/operator.h"

namespace normcheck {

// Adds a formula and its gradient to the operators, unless they are there, and gives the forward pass. Its name ends in
// a hash of the content. `file` is for messages. Throws InputError.
const Operator& add_formula(const std::string& text, const std::string& file);
// A formula as it travels, and as a run stores it: its file's name, and its text.
using FormulaText = std::pair<std::string, std::string>;
// What another process has to read before it knows these operators.
std::vector<FormulaText> formulas_of(const std::vector<std::string>& ops);

// One of a formula's two passes, which the table of operators does not get.
Operator lone_pass(const std::string& text, const std::string& file, bool is_backward);

// The choices that a formula of fixed sizes assumes, where they are within their error of a tie.
struct OtherSides {
  using Side = std::map<size_t, std::vector<double>>;  // the other results of some of them, by their numbers

  std::vector<Side> sides;
  std::string cover;  // as the key sides_cover has it
};
// `inputs` are asked for each tensor as one row. Throws InputError.
OtherSides other_sides(const std::string& text, const Contract& contract, Inputs& inputs);

// Both passes, under their plain names. Nothing is evaluated, since every process reads these as it starts.
std::vector<Operator> passes_of_stock_formula(const std::string& text, const std::string& file,
                                              const std::map<std::string, std::string>& stand_ins);

}  // namespace normcheck
