#pragma once

#include "reference/language/formula.h"

namespace normcheck::formula {

// The outputs and what is saved; the gradients; or what is saved alone.
enum class Goal { forward, backward, saved };

// What settles a formula's graph.
struct Setup {
  const Format* dtype;
  Shape sizes;        // one for each dimension
  Settings settings;  // of its options
  Goal goal = Goal::forward;
  Contract contract;
  Mutation mutation;
  const Program* lines = nullptr;  // in the place of the formula's own, which then only show what the results are like
  double cancelling_share = 0;     // if set, the outputs give way to the sizes of their terms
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
    const Input* input = nullptr;     // as the formula declares it
    const Format* type = term->type;  // in which it is stored
    Term outline = term;              // as the formula's own lines have it
  };

  // Throws InputError.
  Instance(const Formula& formula, const Setup& setup);

  [[nodiscard]] Terms targets() const;
  // The same after the passes that bounds need.
  Terms targets_under(const Contract& contract);
  // An input that has what a kernel gave for this output.
  Term answer_for(const Port& output, const Setup& setup);

  Scope scope;
  int64_t rows;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Port> saved;
  std::map<std::string, std::vector<double>> domains;  // the arguments of each input's

 private:
  Term add_port(const std::string& name, const Format& type, const Shape& shape, const Setup& setup, bool is_gradient);
  void apply(const std::function<Terms(const Terms&)>& pass);
  Term add_input(const Input& one, const Formula& formula, const Setup& setup, Names& sizes);
  void take_results(const Names& names);
  void find_results(const Formula& formula, const Setup& setup);
  void differentiate(const Formula& formula, const Setup& setup);
};

}  // namespace normcheck::formula
