#pragma once

#include "harness/commands/nightly/nightly.h"

namespace normcheck {

// These throw InputError.

void require_slurm();
// Submits an array of shards, and a last job that gathers them. Returns that job's status, if it is to be waited for.
// An interrupt cancels them all.
int submit_to_slurm(const NightlyOptions& options);
// In a job of that array.
Shard shard_of_this_job(const NightlyOptions& options);

}  // namespace normcheck
