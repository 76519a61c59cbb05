// A formula as its file has it: for all sizes, and for each of its dtypes.
#pragma once

#include "reference/description/operator.h"
#include "reference/language/interpreter.h"

namespace normcheck::formula {

// What an input may hold.
struct Domain {
  enum class Kind { any, normal, positive, uniform, mask, index };

  Kind kind = Kind::any;
  std::vector<Program> arguments;
};

// As in "rows cols: f32, positive".
struct Input {
  std::string name;
  std::vector<std::string> axes;
  std::vector<Program> sizes;    // one for each
  const Format* type = nullptr;  // null for the case's dtype
  std::string type_option;       // which then gives it another
  Domain domain;
  bool has_gradient = true;
  Program condition;  // under which there is such an input
  std::string place;
};

struct Formula {
  // `file` is for messages. Throws InputError.
  static Formula parse(const std::string& text, const std::string& file);

  [[nodiscard]] const Program& program_for(std::string_view dtype) const;
  // "line 6 of the formula (y = log(x))"
  [[nodiscard]] std::string place_of(int line) const;

  std::string name;
  std::string hash;  // of all that has a meaning, so not of comments or spaces
  std::string file;
  std::string text;
  std::vector<std::string> dtypes;
  std::vector<Dimension> dimensions;
  size_t row_dimensions = 0;  // so many lead the first input, and leave it a dimension more
  std::vector<Input> inputs;  // of several with one name, the first whose condition holds counts
  Options options;
  std::map<std::string, Program> option_conditions;  // under which alone they have an effect
  std::vector<std::string> outputs;
  std::vector<std::string> saved;  // the results that the forward pass leaves for the backward pass
  std::map<std::string, Program, std::less<>> programs;  // by dtype; under "" the one for all others
};

// Adds it to those that are taken. Throws InputError.
void require_free_name(const std::string& name, std::vector<std::string>& taken);

}  // namespace normcheck::formula
