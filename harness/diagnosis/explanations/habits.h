// What sound GPU libraries do by default, as causes that name the switch and offer a contract.
#pragma once

#include "harness/diagnosis/explanations/hypothesis.h"

namespace normcheck {

inline constexpr std::string_view kProducts = "matmul @ conv conv_transpose";

using Change = formula::Mutation::Kind;

inline Explanation of_kind(const std::string& kind, const std::string& text, Hypotheses hypotheses = {}) {
  return {.name = text, .text = text, .hypotheses = std::move(hypotheses), .kind = kind};
}

// `contract` admits it, where the hypotheses of one explanation differ in that.
inline Hypothesis imitating(formula::Mutation mutation, std::string contract = "") {
  return {.contract = std::move(contract), .imitation = std::move(mutation), .only_imitates = true};
}

// Of two causes that fit alike, the earlier is named. A tanh of 11 bits is also a result that is rounded to f16.
Explanations habits_before_roundings(const formula::Formula& formula);
Explanations habits_after_roundings(const formula::Formula& formula, bool is_backward);

// The end of a sentence.
std::string where_tf32_comes_from(const formula::Formula& formula);

}  // namespace normcheck
