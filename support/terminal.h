// Text for a terminal and for a shell.
#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

namespace normcheck {

using Table = std::vector<std::vector<std::string>>;

// Columns as wide as their widest cell. The first `left` are aligned left, and the others right.
std::string aligned(const Table& rows, size_t left, std::string_view indent = "");

// As one word for a shell.
std::string shell_quoted(const std::string& word);

// Without the control characters that a kernel's name or message may hold.
std::string printable(std::string text);

// To standard output, at once. A run does not fail because nobody reads it.
template <class... Args>
void say(fmt::format_string<Args...> text, Args&&... args) {
  std::fputs(printable(fmt::format(text, std::forward<Args>(args)...)).c_str(), stdout);
  std::fflush(stdout);
}

}  // namespace normcheck
