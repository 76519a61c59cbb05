#include "reference/language/inputs.h"

#include "support/input_error.h"

namespace normcheck::formula {
namespace {

// In the order of Domain::Kind.
struct DomainName {
  std::string_view name;
  size_t arity;
  std::string_view keyword;  // of one more argument that it may have
};

constexpr std::array kDomainNames = std::to_array<DomainName>({{"any", 0},
                                                               {"normal", 2},
                                                               {"positive", 0},
                                                               {"uniform", 2},
                                                               {"mask", 0},
                                                               {"index", 1, "pad"},
                                                               {"offsets", 1},
                                                               {"lengths", 1, "least"},
                                                               {"distinct", 1, "pad"}});

Domain read_domain(const DomainName& named, const std::string& trait) {
  Domain domain{static_cast<Domain::Kind>(&named - kDomainNames.data())};
  const size_t open = trait.find('(');
  if (open != std::string::npos && !trait.ends_with(')')) reject("'{}' lacks its )", trait);
  const std::string inside = open == std::string::npos ? "" : trait.substr(open + 1, trait.size() - open - 2);
  std::vector<std::string> arguments = split_outside_brackets(inside, ",");
  const bool has_more = arguments.size() == named.arity + 1 && !named.keyword.empty() &&
                        split_setting(arguments.back()).key == named.keyword;
  if (has_more) arguments.back() = split_setting(arguments.back()).value;
  if (arguments.size() != named.arity && !has_more) {
    reject("{} takes {}{}", named.name, counted(static_cast<int64_t>(named.arity), "argument"),
           named.keyword.empty() ? "" : fmt::format(", and perhaps {}=...", named.keyword));
  }
  for (const std::string& argument : arguments) domain.arguments.push_back(parse_expression(argument));
  return domain;
}

void read_trait(Input& input, const std::string& trait, Options& options) {
  const std::string word = lowercase(trim(trait.substr(0, trait.find('('))));
  if (word == "dtype") return;
  if (Option* option = find_named(options, trait); option != nullptr && option->kind == Option::Kind::type) {
    add_once(option->typed, input.name);
    input.type_option = trait;
  } else if (word == "constant") {
    input.has_gradient = false;
  } else if (contains(type_names(), word)) {
    input.type = &type_named(word);
  } else if (const DomainName* named = find_named(kDomainNames, word)) {
    input.domain = read_domain(*named, trait);
  } else {
    reject_name("type or domain", word, type_names() + names_of(kDomainNames) + std::vector<std::string>{"constant"});
  }
}

}  // namespace

std::vector<std::string> split_outside_brackets(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts(1);
  int depth = 0;
  for (const char letter : text) {
    depth += letter == '(' ? 1 : letter == ')' ? -1 : 0;
    if (depth == 0 && contains(separators, letter)) {
      parts.emplace_back();
    } else {
      parts.back() += letter;
    }
  }
  for (std::string& part : parts) part = trim(part);
  std::erase(parts, "");
  return parts;
}

Input read_input(const TomlNode& field, Options& options) {
  Input input{.name = field.name, .place = field.place + ": " + field.name};
  const std::string& text = field.text();
  at(input.place, [&] {
    const size_t colon = std::min(text.find(':'), text.size());
    input.axes = split_outside_brackets(text.substr(0, colon), " \t,");
    for (const std::string& axis : input.axes)
      input.sizes.push_back(at("'" + axis + "'", [&] { return parse_expression(axis); }));
    const auto traits = split_outside_brackets(text.substr(std::min(colon + 1, text.size())), ", \t");
    const auto word_if = std::ranges::find(traits, "if");
    std::for_each(traits.begin(), word_if, [&](const std::string& trait) { read_trait(input, trait, options); });
    if (word_if != traits.end()) input.condition = parse_expression(join({word_if + 1, traits.end()}, " "));
    if (input.type == nullptr && input.domain.kind >= Domain::Kind::index) input.type = &format("i64");
    if (input.type == nullptr && input.domain.kind == Domain::Kind::mask) input.type = &boolean();
    if (input.type == &boolean()) input.domain = {Domain::Kind::mask};
    if (input.type == &format("i64") && input.domain.kind == Domain::Kind::any)
      reject("say which numbers it holds, as in index(cols)");
    if (input.type != nullptr && !is_float(*input.type) && bits_of(*input.type) == 4)
      reject("codes of 4 bits come two to a byte; give it as u8, and take it apart with bitcast");
    if (input.domain.kind == Domain::Kind::offsets && input.axes.empty()) reject("offsets need an axis");
    const bool is_real = input.type == nullptr || (is_float(*input.type) && input.type->bytes > 1);
    input.has_gradient = input.has_gradient && is_real && input.domain.kind < Domain::Kind::mask;
  });
  return input;
}

}  // namespace normcheck::formula
