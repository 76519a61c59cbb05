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

// The run, if the one operator is a formula with a large problem that the tensors fit as they are, and all its outputs
// pass. Anything else needs the sweep's messages and diagnosis. Throws InputError.
std::optional<SavedRun> pass_in_place(const std::vector<BorrowedTensor>& given, const RunOptions& options);

}  // namespace normcheck
