#pragma once

#include "harness/results/saved_run.h"

namespace normcheck {

struct Recorded {
  int64_t added = 0;  // results
  int64_t present = 0;
};

// Adds the run's failures to a file of known ones, case by case, so that no other failure is excused. What the file
// has stays as it is. Throws InputError.
Recorded record_failures(const SavedRun& run, const std::filesystem::path& file);

}  // namespace normcheck
