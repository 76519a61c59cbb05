#pragma once

#include "reference/language/formula.h"

namespace normcheck::formula {

struct Cause {
  std::string text;                 // it names the line
  std::vector<Mutation> mutations;  // any one of them will do
  bool is_imitation = false;        // see Variant
  Remedy remedy;
  std::vector<normcheck::Noise> noises;
  std::vector<Mutation> foils;
  std::string kind;  // unless its first mutation gives one
};

std::string name_of(const Mutation& mutation);

// The ways in which a kernel may differ from this formula, the specific ones first.
std::vector<Cause> possible_causes(const Formula& formula, bool is_backward);

}  // namespace normcheck::formula
