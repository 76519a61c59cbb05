// A formula as its file has it: for all sizes, and for each of its dtypes.
#pragma once

#include "reference/description/operator.h"
#include "reference/language/interpreter.h"

namespace normcheck::formula {

// What an input may hold.
struct Domain {
  enum class Kind { any, normal, positive, uniform, mask, index, offsets, lengths, distinct };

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

// A condition between sizes, which raising one dimension meets.
struct Relation {
  size_t dimension;
  Program has;
  Program needs;
  bool is_multiple = false;  // `has` is a multiple of `needs`, and else at least that
};

// The lines that a branch on computed floats gives on its other sides, where those floats are near a tie.
struct Sides {
  enum class Cover {
    all,
    between,  // they are the ends of a range of numbers
    some,
  };

  std::vector<Program> programs;
  Cover cover = Cover::all;
};

// What a formula leaves to Python code, for each case.
struct Recorded {
  std::string hash;                  // of what that code gives on a few cases
  bool has_lines = false;            // the file's own then only show the results
  std::vector<std::string> options;  // the file's lines hold only at their defaults
  std::vector<std::string> inputs;
  Program work;                    // about how much, for given sizes
  std::vector<std::string> words;  // the names and the whole numbers that it uses
  std::vector<Recordings::Entry> entries;
};

// What holds where a kernel's contract does not say whether it makes a rounding that the lines ask about.
struct OpenRounding {
  std::string name;
  Rounding Contract::*field;
  Program unsaid;  // under this condition it is made
  Program either;  // under this one the kernel may pass either way
};

struct Formula {
  // `file` is for messages. Throws InputError.
  static Formula parse(const std::string& text, const std::string& file,
                       const std::vector<std::string>& possible_dtypes = kFloatTypes);

  [[nodiscard]] const Program& program_for(std::string_view dtype) const;
  [[nodiscard]] bool is_recorded_under(const Settings& settings) const;
  [[nodiscard]] bool mentions(std::string_view words) const;
  // relations.cpp
  // The nearest sizes from these on that meet the relations, as far as any do.
  [[nodiscard]] Shape fitted(Shape sizes) const;
  // Throws InputError.
  void require_relations(const Shape& sizes) const;
  [[nodiscard]] double value_at(const Program& expression, const Shape& sizes) const;
  // "line 6 of the formula (y = log(x))"
  [[nodiscard]] std::string place_of(int line) const;

  std::string name;
  std::string hash;  // of all that has a meaning, so not of comments or spaces
  std::string file;
  std::string text;
  std::vector<std::string> dtypes;
  std::vector<std::string> dtypes_on_request;
  bool takes_any_rank = false;
  bool is_layer = false;
  bool quotes_lines = true;  // causes are sought line by line too
  std::vector<Dimension> dimensions;
  size_t row_dimensions = 0;  // so many lead the first input, and leave it a dimension more
  std::vector<Input> inputs;  // of several with one name, the first whose condition holds counts
  Options options;
  std::map<std::string, Program> option_conditions;  // under which alone they have an effect
  std::vector<OpenRounding> roundings;
  std::vector<std::string> outputs;
  std::string coded;                             // the output that may also be codes and scales, if any
  std::vector<std::string> saved;                // the results that the forward pass leaves for the backward pass
  std::map<std::string, std::string> stand_ins;  // for inputs, the outputs that it gets unless it recomputes
  std::map<std::string, Program, std::less<>> programs;  // by dtype; under "" the one for all others
  Sides sides;
  std::vector<Relation> relations;
  std::vector<std::string> overwrites;  // the inputs that a kernel may write to
  Recorded recorded;
};

// The lines of one case.
struct Recording {
  // Throws InputError.
  static Recording parse(const std::string& text);

  Program program;
  Sides sides;
};

// Adds it to those that are taken. Throws InputError.
void require_free_name(const std::string& name, std::vector<std::string>& taken);

}  // namespace normcheck::formula
