#pragma once

#include "harness/worker/messages.h"

namespace normcheck {

// The back ends that `--impl` asks for, each with only the kernels asked for. With no request, all of our own, and
// then also those that are unavailable. Throws InputError.
//
// A request is the path of a library, the name of a back end or of a kernel, or a shell pattern for kernels' names.
std::vector<Backend> select_backends(const std::vector<std::string>& requests, bool every_kernel, double timeout);

}  // namespace normcheck
