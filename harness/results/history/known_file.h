#pragma once

#include "harness/results/saved_run.h"

namespace normcheck {

struct Recorded {
  int64_t added = 0;  // results
  int64_t present = 0;
  int64_t by_id_alone = 0;  // of those added
  int64_t renewed = 0;      // records
};

// Adds the run's failures to a file of known ones, case by case, so that none may get worse unseen. Other cases
// are excused only where the same fault shows: by its cause, or else in a region where nearly all fail. What the
// file has stays as it is, but for ceilings from older bounds. Throws InputError.
Recorded record_failures(const SavedRun& run, const std::filesystem::path& file);

}  // namespace normcheck
