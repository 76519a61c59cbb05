// Checks the fast reference against the exact one.
#pragma once

#include "harness/cases/case.h"
#include "harness/judge/result.h"

namespace normcheck {

// It has a row, and one that the exact reference is through with in seconds.
bool can_certify(const Case& test_case);
// Whether a run certifies a row of this case. The id decides, so that it takes about a twentieth of the work.
bool is_sampled(const Case& test_case);

// Computes one row both ways, and returns the largest difference as a share of its bound. Throws std::logic_error
// where that is more than bounds set aside for it.
double certify_row(const Case& test_case, const Contract& settled);

// The exact value of the result's worst element, unless it spans too many rows to be worth the wait. Throws likewise.
std::optional<double> confirm(const Result& result);

}  // namespace normcheck
