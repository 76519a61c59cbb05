#include "support/text.h"

#include <array>
#include <boost/nowide/utf/convert.hpp>
#include <cctype>
#include <charconv>
#include <cmath>

#include "support/input_error.h"

namespace normcheck {

std::string_view trim(std::string_view text) {
  constexpr std::string_view kBlank = " \t\r\n";
  const size_t first = text.find_first_not_of(kBlank);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlank) - first + 1);
}

std::string lowercase(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

std::string valid_utf8(std::string_view text) {
  return boost::nowide::utf::convert_string<char>(text.data(), text.data() + text.size());
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  if (trim(text).empty()) return parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.emplace_back(trim(text.substr(start, end - start)));
    start = end + 1;
  }
  return parts;
}

std::string join(const std::vector<std::string>& parts, std::string_view separator) {
  std::string text;
  for (const std::string& part : parts) {
    if (&part != parts.data()) text += separator;
    text += part;
  }
  return text;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Setting split_setting(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos) return {std::string(trim(text)), ""};
  const std::string_view value = trim(text.substr(equals + 1));
  if (value.empty()) reject("'{}' has no value after the '='", text);
  return {std::string(trim(text.substr(0, equals))), std::string(value)};
}

double parse_number(std::string_view text) {
  const std::string_view digits = text.substr(text.starts_with('+') ? 1 : 0);
  double value = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  if (error != std::errc() || end != digits.data() + digits.size() || !std::isfinite(value)) {
    reject("'{}' is not a number", text);
  }
  return value;
}

int64_t parse_integer(std::string_view text, int64_t least, int64_t most) {
  const double value = parse_number(text);
  if (value != std::floor(value)) reject("'{}' is not a whole number", text);
  if (value < static_cast<double>(least) || value > static_cast<double>(most)) {
    reject("{} is not between {} and {}", text, least, most);
  }
  return static_cast<int64_t>(value);
}

bool parse_flag(std::string_view text) {
  const std::string word = lowercase(text);
  if (word != "true" && word != "false") reject("'{}' is neither true nor false", text);
  return word == "true";
}

std::string to_text(double value) {
  if (value == 0) return "0";
  const bool plain = std::abs(value) >= 1e-3 && std::abs(value) < 1e15;
  std::array<char, 48> digits{};
  char* end = std::to_chars(digits.data(), digits.data() + digits.size(), value,
                            plain ? std::chars_format::fixed : std::chars_format::scientific)
                  .ptr;
  std::string text(digits.data(), end);
  const size_t exponent = text.find('e');
  if (exponent == std::string::npos) return text;
  return text.substr(0, exponent + 1) + std::to_string(std::stoi(text.substr(exponent + 1)));
}

}  // namespace normcheck
