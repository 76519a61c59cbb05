#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "support/lists.h"

namespace normcheck {

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);
// With U+FFFD for each byte that is no part of a character.
std::string valid_utf8(std::string_view text);
// The parts come trimmed. Blank text has none.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& parts, std::string_view separator);

// "1 case", "2 cases".
std::string counted(int64_t count, std::string_view noun);

struct Setting {
  std::string key;
  std::string value;  // empty if there is no '='
};
Setting split_setting(std::string_view text);
using Settings = std::map<std::string, std::string, std::less<>>;

// These throw InputError, unless all of the text is one finite value.
double parse_number(std::string_view text);
int64_t parse_integer(std::string_view text, int64_t least, int64_t most);
bool parse_flag(std::string_view text);

// The shortest text that reads back as `value`: 100, 0.25, 1e-5, 1e17. Case ids hold it, so it never changes.
std::string to_text(double value);

}  // namespace normcheck
