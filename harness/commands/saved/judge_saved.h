// Judging outputs that a kernel gave elsewhere. Both functions throw InputError.
#pragma once

#include "harness/commands/sweep/sweep.h"

namespace normcheck {

// A file of tensors, a folder of such files, or a dump. A missing output fails. `names` is as for rename_tensors.
SavedRun judge_files(const std::filesystem::path& path, const std::string& names, RunOptions options);

// An output that is not among them is left unchecked.
SavedRun judge_tensors(TensorFile tensors, RunOptions options);

}  // namespace normcheck
