#pragma once

#include <map>

#include "harness/judge/known.h"
#include "harness/run/workers/scheduler.h"

namespace normcheck {

// A hash of each thing that two parts of one run must agree on, by its name.
using Fingerprint = std::map<std::string, std::string>;

Fingerprint fingerprint_of(const std::vector<Job>& jobs, const std::vector<Backend>& backends,
                           const std::vector<KnownFailure>& known, const Limits& limits);

// "cases and threads"; empty if they agree.
std::string differences(const Fingerprint& one, const Fingerprint& other);

}  // namespace normcheck
