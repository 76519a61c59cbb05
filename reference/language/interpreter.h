// Runs a program, which adds nodes to a graph.
#pragma once

#include <map>

#include "reference/description/option.h"
#include "reference/language/mutation.h"
#include "reference/language/syntax.h"

namespace normcheck::formula {

struct Argument;

// A graph in the making, and what bears on the meaning of its lines.
struct Scope {
  [[nodiscard]] bool mutates(Mutation::Kind kind) const { return mutation.is(kind, graph.line); }
  // What the name of a type stands for.
  Argument type(const Format& type);

  Graph graph;
  const Format& dtype;
  Mutation mutation;
  bool is_for_gradient = false;
  bool max_differentiated = true;                   // as the contract has it
  int64_t winograd = 0;                             // the contract's, since only here is a convolution known for one
  std::vector<std::pair<Term, Term>> assumed;       // choices, each with the result that the lines go on with
  std::map<std::pair<Term, Shape>, Term> reshaped;  // for strided views, so that those of one tensor meet in one node
};

// A tensor, a plain number, or a list of those. Asking it for what it is not throws InputError.
struct Argument {
  [[nodiscard]] Term tensor() const;
  [[nodiscard]] double number() const;
  [[nodiscard]] int64_t integer() const;
  // Anything else counts as a list of itself alone.
  [[nodiscard]] std::vector<Argument> list() const {
    return term == nullptr && numbers.empty() ? items : std::vector{*this};
  }
  [[nodiscard]] Shape integers() const;

  Term term = nullptr;
  std::vector<Argument> items;
  std::vector<double> numbers;  // a long list of plain numbers, which takes no nodes
  std::string keyword;
};

using Names = std::map<std::string, Argument, std::less<>>;

// What a condition may name: a formula's options, each value of a choice as true or false, the types, the flags of
// the contract, and whether it is for the pass `backward` and that has to `recompute`.
class Conditions {
 public:
  Conditions(const Options& options, const Settings& settings, const Format& dtype = format("f32"),
             bool is_backward = false);
  // An empty one holds. Throws InputError.
  [[nodiscard]] bool hold(const Program& condition) const;

  Contract contract;

 private:
  [[nodiscard]] std::optional<double> number_of(const std::string& name) const;

  std::map<std::string, double, std::less<>> numbers_;
};

// The user's statements whose conditions hold, which add to `names`. New nodes belong to their lines, and the scope's
// mutation applies. Throws InputError, with the place in `file`.
void run(Scope& scope, const Program& program, Names& names, const Conditions& conditions, const std::string& file);
// The value of an expression, or of the last of some statements.
Argument value_of(Scope& scope, const Program& program, Names& names);
// The same for text of our own, which is parsed once.
const Program& parsed_once(std::string_view text);
Term expand(Scope& scope, std::string_view text, Names names);

}  // namespace normcheck::formula
