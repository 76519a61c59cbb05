#pragma once

#include "harness/results/saved_run.h"

namespace normcheck {

// A sentence for each way in which two runs differ, apart from their results.
std::vector<std::string> differing_circumstances(const SavedRun& before, const SavedRun& after);

// Whether they had the same kind of processor and GPU, as far as they say.
bool is_same_machine(const SavedRun& before, const SavedRun& after);

}  // namespace normcheck
