#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace normcheck {

// A part of a TOML file that knows where it stands. Asking it for what it is not throws InputError with that place.
class TomlNode {
 public:
  // `version`, if the file has it, must be one that this program reads.
  static TomlNode read(const std::filesystem::path& path);
  // The same for text at hand. `file` is for messages.
  static TomlNode parse(const std::string& text, const std::string& file);

  [[nodiscard]] bool is_table() const { return kind_ == Kind::table; }

  // Of a string, a number or a boolean.
  [[nodiscard]] const std::string& text() const;
  // Of an array. Anything else counts as an array of itself alone.
  [[nodiscard]] std::vector<TomlNode> items() const;
  // Of a table.
  [[nodiscard]] const std::vector<TomlNode>& fields() const;
  [[nodiscard]] std::vector<TomlNode> fields_as_written() const;
  void allow_only(const std::vector<std::string>& keys) const;
  [[nodiscard]] const TomlNode* find(std::string_view key) const;
  [[nodiscard]] const TomlNode& require(std::string_view key) const;
  // The items of a field, or none if it is absent.
  [[nodiscard]] std::vector<TomlNode> items_of(std::string_view key) const;

  [[nodiscard]] std::vector<std::string> texts_of(std::string_view key) const;

  std::string name;   // its key
  std::string place;  // file:line:column
  int text_line = 0;  // where the value itself starts, within any quotes
  int text_column = 0;

 private:
  friend class TomlConverter;
  enum class Kind { value, array, table };

  Kind kind_ = Kind::value;
  std::string text_;
  std::vector<TomlNode> children_;
};

}  // namespace normcheck
