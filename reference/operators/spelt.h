// Stock operators spelt as formulas. Under the contracts eager and derived, they are judged by those.
#pragma once

#include "reference/description/operator.h"

namespace normcheck {

struct Spelling {
  std::string inputs;  // the lines of a formula's [inputs]
  std::string lines;
  std::string outputs;
  bool is_differentiated = false;
};

// These give none for a problem that they have no formula for.
using Speller = std::optional<Spelling> (*)(const Problem&, const Contract&);
std::optional<Spelling> spell_norm(const Problem& problem, const Contract& contract);
std::optional<Spelling> spell_log_softmax(const Problem& problem, const Contract& contract);
std::optional<Spelling> spell_cross_entropy(const Problem& problem, const Contract& contract);

// The same operator, which takes from a formula the outputs that it has, where the contract asks for that.
Operator with_formula(Operator op, Speller speller);

}  // namespace normcheck
