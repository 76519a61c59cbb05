#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace normcheck {

struct Ended {
  bool is_ok;
  std::string output;  // with what went to standard error
};

// Runs a program in `folder` to its end. On an interrupt it kills it, with all that it has started, and throws
// Interrupted.
Ended run_program(const std::vector<std::string>& words, const std::filesystem::path& folder);

// What git prints, without the last line end. Throws InputError if it fails.
std::string git(const std::filesystem::path& folder, std::vector<std::string> words);

}  // namespace normcheck
