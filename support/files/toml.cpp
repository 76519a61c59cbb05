#include "support/files/toml.h"

#include <toml++/toml.h>

#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

// The place after the string that opens at `start`.
size_t end_of_string(std::string_view text, size_t start) {
  const char quote = text[start];
  const std::string closing(text.substr(start, 3) == std::string(3, quote) ? 3 : 1, quote);
  size_t i = start + closing.size();
  while (i < text.size() && !text.substr(i).starts_with(closing)) i += quote == '"' && text[i] == '\\' ? 2 : 1;
  return closing.size() == 1 ? i + 1 : text.find_first_not_of(quote, i);
}

// toml++ limits how deep arrays and inline tables nest, but recurses without a limit into the tables of a dotted key.
void limit_dotted_keys(std::string_view text, const std::string& file) {
  constexpr int kMostParts = 16;
  int parts = 1;
  for (size_t i = 0; i < text.size();) {
    const char letter = text[i];
    if (contains(std::string_view("=,\n"), letter)) parts = 1;
    if (letter == '.' && ++parts > kMostParts)
      reject("{}:{}: a key has more than {} parts", file, 1 + std::ranges::count(text.substr(0, i), '\n'), kMostParts);
    i = letter == '#' ? text.find('\n', i) : letter == '"' || letter == '\'' ? end_of_string(text, i) : i + 1;
  }
}

}  // namespace

class TomlConverter {
 public:
  TomlConverter(std::string file, std::string_view text) : file_(std::move(file)), text_(text) {
    for (size_t i = 0; i < text.size(); ++i) {
      if (text[i] == '\n') line_starts_.push_back(i + 1);
    }
  }

  [[nodiscard]] std::string place(const toml::source_region& source) const {
    return fmt::format("{}:{}:{}", file_, source.begin.line, source.begin.column);
  }

  [[nodiscard]] TomlNode convert(std::string_view name, const toml::node& from) const {
    TomlNode node;
    node.name = name;
    node.place = place(from.source());
    locate_text(node, from.source().begin);
    if (const toml::table* table = from.as_table()) {
      node.kind_ = TomlNode::Kind::table;
      for (const auto& [key, value] : *table) node.children_.push_back(convert(key.str(), value));
    } else if (const toml::array* array = from.as_array()) {
      node.kind_ = TomlNode::Kind::array;
      for (const toml::node& item : *array) node.children_.push_back(convert(name, item));
    } else if (const auto text = from.value_exact<std::string>()) {
      node.text_ = trim(*text);
    } else if (const auto flag = from.value_exact<bool>()) {
      node.text_ = *flag ? "true" : "false";
    } else if (const auto number = from.value<double>()) {
      node.text_ = to_text(*number);
    } else {
      reject("{}: '{}' must be text, a number below 2^53, true or false", node.place, name);
    }
    return node;
  }

 private:
  void locate_text(TomlNode& node, toml::source_position start) const {
    const size_t line = std::clamp<size_t>(start.line, 1, line_starts_.size());
    const size_t at =
        std::min(text_.find_first_not_of("\"' \t\r\n", line_starts_[line - 1] + start.column - 1), text_.size());
    const auto next = std::ranges::upper_bound(line_starts_, at);
    node.text_line = static_cast<int>(next - line_starts_.begin());
    node.text_column = static_cast<int>(at - next[-1] + 1);
  }

  std::string file_;
  std::string_view text_;
  std::vector<size_t> line_starts_ = {0};
};

TomlNode TomlNode::read(const std::filesystem::path& path) { return parse(read_text_file(path), path); }

TomlNode TomlNode::parse(const std::string& text, const std::string& file) {
  const TomlConverter converter(file, text);
  limit_dotted_keys(text, file);
  try {
    TomlNode root = converter.convert("", toml::parse(text));
    const TomlNode* version = root.find("version");
    if (version != nullptr && version->text() != "1") {
      reject("{}: this normcheck reads version 1, not version {}", version->place, version->text());
    }
    return root;
  } catch (const toml::parse_error& error) {
    reject("{}: {}", converter.place(error.source()), error.description());
  }
}

const std::string& TomlNode::text() const {
  if (kind_ != Kind::value) reject("{}: '{}' must be a single value here", place, name);
  return text_;
}

std::vector<TomlNode> TomlNode::items() const { return kind_ == Kind::array ? children_ : std::vector{*this}; }

const std::vector<TomlNode>& TomlNode::fields() const {
  if (kind_ != Kind::table) reject("{}: '{}' must be a table", place, name);
  return children_;
}

std::vector<TomlNode> TomlNode::fields_as_written() const {
  std::vector<TomlNode> all = fields();
  std::ranges::sort(all, {}, [](const TomlNode& one) { return std::pair(one.text_line, one.text_column); });
  return all;
}

void TomlNode::allow_only(const std::vector<std::string>& keys) const {
  for (const TomlNode& field : fields()) {
    if (!contains(keys, field.name)) at(field.place, [&] { reject_name("key", field.name, keys); });
  }
}

const TomlNode* TomlNode::find(std::string_view key) const { return find_named(fields(), key); }

const TomlNode& TomlNode::require(std::string_view key) const {
  const TomlNode* field = find(key);
  if (field == nullptr) reject("{}: this {} needs '{}'", place, name, key);
  return *field;
}

std::vector<TomlNode> TomlNode::items_of(std::string_view key) const {
  const TomlNode* field = find(key);
  if (field == nullptr) return {};
  if (field->items().empty()) reject("{}: '{}' is empty", field->place, key);
  return field->items();
}

std::vector<std::string> TomlNode::texts_of(std::string_view key) const {
  std::vector<std::string> texts;
  for (const TomlNode& item : items_of(key)) texts.push_back(item.text());
  return texts;
}

}  // namespace normcheck
