// What sound GPU libraries do by default, as causes that name the switch and offer a contract.
#pragma once

#include "harness/diagnosis/causes/table.h"

namespace normcheck {

inline constexpr std::string_view kProducts = "matmul @ conv conv_transpose";

using Change = formula::Mutation::Kind;

inline Cause of_kind(const std::string& kind, const std::string& text, Mutations mutations = {}) {
  return {.name = text, .text = text, .mutations = std::move(mutations), .kind = kind};
}

// `contract` admits it, where the mutations of one cause differ in that.
inline Mutation imitating(formula::Mutation mutation, std::string contract = "") {
  return {.contract = std::move(contract), .imitation = std::move(mutation), .only_imitates = true};
}

// Of two causes that fit alike, the earlier is named. A tanh of 11 bits is also a result that is rounded to f16.
Causes habits_before_roundings(const formula::Formula& formula);
Causes habits_after_roundings(const formula::Formula& formula, bool is_backward);

// The end of a sentence.
std::string where_tf32_comes_from(const formula::Formula& formula);

}  // namespace normcheck
