#include "reference/language/options.h"

#include "support/input_error.h"

namespace normcheck::formula {
namespace {

constexpr size_t kMostOptions = 256;
constexpr double kLargestNumber = 1e38;

Option choice_among(const std::string& name, const TomlNode& list) {
  std::vector<std::string> values;
  for (const TomlNode& item : list.items()) values.push_back(item.text());
  if (values.size() < 2 || values.size() > kMostOptions) reject("a choice has from 2 to {} values", kMostOptions);
  return Option::choice(name, values);
}

// As in eps = 1e-6, causal = false or activation = ["silu", "gelu"].
Option plain_option(const std::string& name, const TomlNode& value) {
  if (value.items().size() != 1) return choice_among(name, value);
  if (value.text() == "true" || value.text() == "false") return Option::flag(name, value.text() == "true");
  return Option::number(name, parse_number(value.text()), -kLargestNumber, kLargestNumber);
}

Option type_option(const TomlNode& table) {
  const std::vector<std::string> types = table.texts_of("types");
  for (const std::string& type : types) type_named(type);
  return Option::type(table.name, types.empty() ? kSameOrFloatTypes : std::vector{std::string(kSameType)} + types);
}

Option described_option(const TomlNode& table) {
  const auto text_of = [&](const char* key) { return table.find(key) == nullptr ? "" : table.find(key)->text(); };
  const std::string kind = text_of("kind");
  if (!kind.empty() && kind != "whole" && kind != "type") reject_name("kind", kind, {"whole", "type"});
  if (table.find("default") == nullptr && table.find("values") == nullptr && kind != "type")
    reject("it needs a default");
  Option option = kind == "type"                    ? type_option(table)
                  : table.find("values") != nullptr ? choice_among(table.name, *table.find("values"))
                                                    : plain_option(table.name, *table.find("default"));
  if (kind == "whole") option = Option::integer(table.name, parse_number(option.fallback), -0x1p44, 0x1p44);
  if (table.find("least") != nullptr) option.least = std::max(option.least, parse_number(text_of("least")));
  if (table.find("most") != nullptr) option.most = std::min(option.most, parse_number(text_of("most")));
  option.fallback = option.canonical(table.find("default") == nullptr ? option.fallback : text_of("default"));
  std::ranges::stable_partition(option.choices, [&](const std::string& one) { return one == option.fallback; });
  if (!text_of("needs").empty() && !is_name(text_of("needs"))) reject("needs takes one name");
  return option.needs(text_of("needs"));
}

}  // namespace

void read_roundings(Formula& formula, const TomlNode& table) {
  for (const TomlNode& field : table.fields_as_written()) {
    field.allow_only({"unsaid", "either"});
    at(field.place, [&] {
      const auto condition = [&](const char* key) {
        Program parsed = parse_expression(field.find(key) == nullptr ? "false" : field.find(key)->text());
        std::ignore = Conditions(formula.options, {}).hold(parsed);
        return parsed;
      };
      formula.roundings.push_back(
          {field.name, Contract::rounding_named(field.name), condition("unsaid"), condition("either")});
    });
  }
}

void read_options(Formula& formula, const TomlNode& table) {
  std::vector<std::string> names;
  for (const TomlNode& field : table.fields_as_written()) {
    if (field.is_table()) field.allow_only({"default", "values", "kind", "types", "least", "most", "needs", "if"});
    at(field.place, [&] {
      const Option& option =
          formula.options.emplace_back(field.is_table() ? described_option(field) : plain_option(field.name, field));
      for (const std::string& name :
           std::vector{option.name} +
               (option.kind == Option::Kind::choice ? option.choices : std::vector<std::string>())) {
        if (names.size() == kMostOptions)
          reject("a formula has at most {} options and values of choices", kMostOptions);
        require_free_name(name, names);
      }
    });
  }
  for (const TomlNode& field : table.fields()) {
    const TomlNode* condition = field.is_table() ? field.find("if") : nullptr;
    if (condition == nullptr) continue;
    at(condition->place, [&] {
      std::ignore = Conditions(formula.options, {})
                        .hold(formula.option_conditions[field.name] = parse_expression(condition->text()));
    });
  }
}

}  // namespace normcheck::formula
