#pragma once

#include "reference/formula/formula.h"

namespace normcheck::formula {

// What settles a formula's graph.
struct Setup {
  const Format* dtype;
  Shape sizes;                  // one for each dimension
  std::vector<double> options;  // one for each
  bool is_backward = false;
  bool is_eager = false;
  Variation variation;
  // For each of these, whether it is stored with a row for each of the problem's. None is before that is known.
  std::function<bool(const std::string& tensor)> has_rows = [](const std::string&) { return false; };
};

// A formula for given sizes, forward or backward.
class Instance {
 public:
  struct Port {
    std::string name;
    Term term;
    std::string gradient_of;
    const Format* type = term->type;  // in which it is stored
  };

  // Throws InputError.
  Instance(const Formula& formula, const Setup& setup);

  [[nodiscard]] Terms targets() const;

  Graph graph;
  int64_t rows;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::map<std::string, std::vector<double>> domains;  // the arguments of each input's

 private:
  Term add_input(const Input& one, const Setup& setup, const Names& sizes);
  void differentiate(const Formula& formula, const Setup& setup);
};

}  // namespace normcheck::formula
