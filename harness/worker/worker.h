#pragma once

#include "harness/worker/messages.h"

namespace normcheck {

// A worker is this program, started with this one argument and with a socket to its parent.
inline constexpr const char* kWorkerArgument = "--worker";
inline constexpr int kWorkerSocket = 3;

// With no worker: for a kernel in the caller's own process. Throws InputError.
Reply answer_here(const Request& request);

// Answers requests until the parent is gone.
[[noreturn]] void serve();

}  // namespace normcheck
