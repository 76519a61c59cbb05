#pragma once

#include <normcheck.h>

#include "harness/worker/messages.h"

namespace normcheck {

// Only workers load libraries, since loading runs their code. Both throw InputError.
Backend describe_library(const std::string& path);
nc_kernel load_kernel(const KernelInfo& info);

// Splits a `supports` declaration. Throws InputError for a name that no operator knows.
std::vector<std::string> parse_supports(std::string_view text);

}  // namespace normcheck
