#pragma once

#include "harness/run/workers/messages.h"

namespace normcheck {

// With no worker: for a kernel in the caller's own process. Throws InputError.
Reply answer_here(const Request& request);

// Answers requests until the parent is gone.
[[noreturn]] void serve();

}  // namespace normcheck
