#include "harness/results/publish/escape.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <cctype>

namespace normcheck {
namespace {

// XML forbids some of the others, and the rest break a line or turn its direction.
bool is_shown(char32_t code) {
  constexpr std::array<std::pair<char32_t, char32_t>, 6> kHidden = {
      {{0, 0x1F}, {0x7F, 0x9F}, {0x2028, 0x202E}, {0x2066, 0x2069}, {0xD800, 0xDFFF}, {0xFFFE, 0xFFFF}}};
  for (const auto& [first, last] : kHidden) {
    if (first <= code && code <= last) return false;
  }
  return code <= 0x10FFFF;
}

// The bytes of the first character, or 0 if it is not one to show.
size_t shown_length(std::string_view text) {
  constexpr std::array<char32_t, 5> kLeast = {0, 0, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text[0]);
  const size_t length = std::countl_one(lead);
  if (length == 0) return is_shown(lead) ? 1 : 0;
  if (length == 1 || length >= kLeast.size() || length > text.size()) return 0;
  char32_t code = lead & (0x7FU >> length);
  for (const unsigned char next : text.substr(1, length - 1)) {
    if (std::countl_one(next) != 1) return 0;
    code = code << 6U | (next & 0x3FU);
  }
  return code >= kLeast[length] && is_shown(code) ? length : 0;
}

// Tags, emphasis and table cells, and what GitHub takes for a link, a formula or an emoji.
bool is_markup(std::string_view text, size_t i) {
  const auto is_word = [&](size_t at) { return at < text.size() && std::isalnum(text[at] & 0xFF) != 0; };
  const auto is_digit = [&](size_t at) { return is_word(at) && text[at] <= '9'; };
  switch (text[i]) {
    case '_': return !is_word(i - 1) || !is_word(i + 1);
    case ':': return i + 1 < text.size() && text[i + 1] != ' ' && !(is_digit(i - 1) && is_digit(i + 1));
    case '.': return text.substr(0, i).ends_with("www");
    default: return std::string_view("\\`*[]<>|&#~$@").find(text[i]) != std::string_view::npos;
  }
}

}  // namespace

std::string legible(std::string_view text) {
  constexpr size_t kLongest = 2000;
  std::string line;
  while (!text.empty() && line.size() < kLongest) {
    const size_t length = shown_length(text);
    line += length > 0 ? std::string(text.substr(0, length)) : fmt::format("\\x{:02x}", text[0] & 0xFF);
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return text.empty() ? line : line + "…";
}

std::string as_markdown(std::string_view text) {
  const std::string line = legible(text);
  std::string escaped;
  for (size_t i = 0; i < line.size(); ++i) {
    if (is_markup(line, i)) escaped += '\\';
    escaped += line[i];
  }
  return escaped;
}

std::string as_xml(std::string_view text) {
  std::string escaped;
  for (const char letter : legible(text)) {
    switch (letter) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '"': escaped += "&quot;"; break;
      default: escaped += letter;
    }
  }
  return escaped;
}

}  // namespace normcheck
