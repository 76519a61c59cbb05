#pragma once

#include "harness/results/saved_run.h"

namespace normcheck {

// The whole run, from the folders of all its shards; or from that of a whole run, as a checked copy. Throws InputError
// that names what is missing, doubled, unfinished or from another run.
SavedRun merge(const std::vector<std::string>& folders);

}  // namespace normcheck
