// Judging large tensors where they lie, without the copies that a sweep makes.
#pragma once

#include "harness/commands/sweep/sweep.h"

namespace normcheck {

// A dense tensor in the caller's memory.
struct BorrowedTensor {
  std::string name;
  std::string type;
  Shape shape;
  std::byte* data;
};

// The run, if the tensors fit a large problem of the one operator as they are, and all the outputs among them
// pass. Anything else needs the sweep's messages and diagnosis. Throws InputError.
std::optional<SavedRun> pass_in_place(const std::vector<BorrowedTensor>& given, const RunOptions& options);

}  // namespace normcheck
