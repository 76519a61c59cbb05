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
  explicit TomlConverter(std::string file) : file_(std::move(file)) {}

  [[nodiscard]] std::string place(const toml::source_region& source) const {
    return fmt::format("{}:{}:{}", file_, source.begin.line, source.begin.column);
  }

  [[nodiscard]] TomlNode convert(std::string_view name, const toml::node& from) const {
    TomlNode node;
    node.name = name;
    node.place = place(from.source());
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
      node.text_ = spell(*number);
    } else {
      reject("{}: '{}' must be text, a number below 2^53, true or false", node.place, name);
    }
    return node;
  }

 private:
  std::string file_;
};

TomlNode TomlNode::read(const std::filesystem::path& path) {
  const TomlConverter converter(path.string());
  const std::string text = read_text_file(path);
  limit_dotted_keys(text, path);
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
