// A search has another seed each night, and may never meet a fault again. So the cases that it found are kept with the
// history, as a suite.
#pragma once

#include "harness/results/saved_run.h"

namespace normcheck {

// These throw InputError.

std::vector<std::string> read_found_cases(const std::filesystem::path& history);
// Adds the cases that fail in this run, and drops those that pass in it or are known.
void keep_found_cases(const SavedRun& search, const std::filesystem::path& history);

}  // namespace normcheck
