#pragma once

#include <string_view>

namespace normcheck {

// In a worker: from here on, touching the pages that guard a tensor ends the process in a way that says so.
void name_strays();

// In the parent: the cause, if a worker with this status from waitpid has ended so; else empty.
std::string_view stray_behind(int status);

}  // namespace normcheck
