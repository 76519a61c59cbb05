// Judging outputs that a kernel gave elsewhere. Both functions take the order's operator and declaration, and throw
// InputError.
#pragma once

#include "harness/session/session.h"

namespace normcheck {

// A file of tensors, a folder of such files, or a dump. A missing output fails. `names` is as for rename_tensors.
Report judge_files(const std::filesystem::path& path, const std::string& names, Order& order);

// An output that is not among them is left unchecked.
Report judge_tensors(TensorFile tensors, Order& order);

}  // namespace normcheck
