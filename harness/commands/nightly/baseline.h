#pragma once

#include <filesystem>

namespace normcheck {

// Makes a checked copy of the run in `out` the baseline. If that fails, the old one is as it was. Throws InputError.
void accept_baseline(const std::filesystem::path& out, const std::filesystem::path& baseline);
// Puts back the old baseline, if a kill has come between the two renames.
void undo_unfinished_accept(const std::filesystem::path& baseline);

}  // namespace normcheck
