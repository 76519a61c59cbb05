// What sound GPU libraries do by default, as causes that name the switch and offer a contract.
#pragma once

#include "reference/passes/causes.h"

namespace normcheck::formula {

inline constexpr std::string_view kProducts = "matmul @ conv conv_transpose";

// Of two causes that fit alike, the earlier is named. A tanh of 11 bits is also a result that is rounded to f16.
std::vector<Cause> habits_before_roundings(const Formula& formula);
std::vector<Cause> habits_after_roundings(const Formula& formula, bool is_backward);

// The end of a sentence.
std::string where_tf32_comes_from(const Formula& formula);

}  // namespace normcheck::formula
