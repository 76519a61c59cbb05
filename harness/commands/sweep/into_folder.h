// A run as a command makes it: with its progress, its files and its summary.
#pragma once

#include "harness/commands/sweep/sweep.h"
#include "harness/results/run_folder.h"

namespace normcheck {

// Saves the run, and prints its summary and conclusion. Returns the exit status, or ends the program if it was
// interrupted.
int save_and_print(const SavedRun& run, RunFolder& folder, const std::string& out);

// All the steps of a sweep. From its first case on, an interrupt still saves what is done. Throws InputError.
SavedRun sweep_into(RunFolder& folder, Sweep sweep, bool resumes);

}  // namespace normcheck
