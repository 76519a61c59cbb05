// The checks that kernels are usually tested with, for the audit to measure beside ours.
#pragma once

#include "harness/judge/judge.h"

namespace normcheck {

// In the order of the bits of Result::alarms.
inline constexpr std::array<std::string_view, 4> kUsualChecks = {"assert_close", "transformer_engine", "ggml",
                                                                 "kernelbench"};

// Sets the alarms of what judge() gave for these answers. They compare with our reference, rounded to the output's
// type, with the open roundings settled as suits the kernel, and take a NaN to equal a NaN.
void add_usual_alarms(const Problem& problem, const std::vector<Answer>& answers,
                      std::vector<std::vector<Result>>& results);

}  // namespace normcheck
