#pragma once

#include <filesystem>
#include <string>

namespace normcheck {

// A source of the library that has changed since it was built, as after a failed build. Empty if there is none, or if
// the library is no product of the checkout around the working directory.
std::string source_newer_than(const std::filesystem::path& library);

}  // namespace normcheck
