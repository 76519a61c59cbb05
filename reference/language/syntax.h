// The text of a formula as a program for a stack machine.
#pragma once

#include <string>
#include <vector>

namespace normcheck::formula {

struct Instruction {
  enum class Kind {
    integer,  // these push a value
    real,
    name,
    list,     // of the last `count`
    keyword,  // the last is the argument `text`
    call,     // the function `text` on the last `count`; an operator is one too
    assign,   // the last to the name `text`
  };

  Kind kind;
  std::string text;
  double number = 0;
  size_t count = 0;
  int line = 0;
  int column = 0;
  std::vector<Instruction> condition;  // of an assignment, under which alone its statement runs
};

using Program = std::vector<Instruction>;

// Where a text starts.
struct Origin {
  std::string file;
  int line = 1;
  int column = 1;
};

inline constexpr int kDeepestNesting = 64;

// These throw InputError, with the line and the column.
Program parse_statements(std::string_view text, const Origin& origin = {});
Program parse_expression(std::string_view text, const Origin& origin = {});

bool is_name(std::string_view text);

}  // namespace normcheck::formula
