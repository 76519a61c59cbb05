#include "harness/files/toml.h"

#include <toml++/toml.h>

#include "harness/files/text_file.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {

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
  try {
    TomlNode root = converter.convert("", toml::parse(read_text_file(path)));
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
