// The calls of a watched model or of a test suite. Each is judged as it comes, and they make one run at the end.
#pragma once

#include "harness/commands/saved/in_place.h"
#include "harness/frontends/python/recorder.h"

namespace normcheck {

// Those that a message describes.
std::vector<BorrowedTensor> borrowed_in(const Message& call);

// Gives `rows`, one for each output.
Message rows_of_call(const Message& call, const RunOptions& options);

// From such `rows` and a `manifest`, to which it adds what it knows of the machine.
SavedRun run_of_calls(const Message& call);

}  // namespace normcheck
