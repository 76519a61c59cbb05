#pragma once

#include "harness/results/saved_run.h"

namespace normcheck {

// For a person: what was checked, the counts, the timings, what was not checked, each cause of a failure once, and the
// warnings. It ends with an empty line, before the place for the conclusion.
std::string terminal_summary(const SavedRun& run);

}  // namespace normcheck
