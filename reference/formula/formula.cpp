#include "reference/formula/formula.h"

#include <xxhash.h>

#include <numeric>

#include "support/files/toml.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

constexpr size_t kMostTensors = 256;

// Splits at the separator, but not within brackets.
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

// These are the keys of case ids, of suites and of conditions.
void require_unreserved(const std::string& name) {
  if (contains(split("seed,saved,dtype,inputs,shape,op,on,dy,dims,pad,out_pad,misalign,in_place,layout", ','), name))
    reject("the name {} is reserved", name);
}

void require_free_name(const std::string& name, std::vector<std::string>& taken) {
  if (!is_name(name)) reject("'{}' is no name; a name has letters, digits and _", name);
  if (contains(taken, name)) reject("the name {} is taken", name);
  taken.push_back(name);
}

void read_trait(Input& input, const std::string& trait) {
  const std::vector<std::string> kinds = {"any", "normal", "positive", "uniform", "mask", "index"};
  constexpr std::array<size_t, 6> kArities = {0, 2, 0, 2, 0, 1};
  const std::string word = lowercase(trim(trait.substr(0, trait.find('('))));
  if (word == "dtype") return;
  if (word == "constant") {
    input.has_gradient = false;
  } else if (contains(type_names(), word)) {
    input.type = &type_named(word);
  } else if (const auto kind = std::ranges::find(kinds, word); kind != kinds.end()) {
    input.domain = {static_cast<Domain::Kind>(kind - kinds.begin())};
    const size_t open = trait.find('(');
    if (open != std::string::npos && !trait.ends_with(')')) reject("'{}' lacks its )", trait);
    const std::string inside = open == std::string::npos ? "" : trait.substr(open + 1, trait.size() - open - 2);
    for (const std::string& argument : split_outside_brackets(inside, ","))
      input.domain.arguments.push_back(parse_expression(argument));
    const size_t due = kArities[kind - kinds.begin()];
    if (input.domain.arguments.size() != due)
      reject("{} takes {}", word, counted(static_cast<int64_t>(due), "argument"));
  } else {
    reject_name("type or domain", word, type_names() + kinds + std::vector<std::string>{"constant"});
  }
}

Input read_input(const TomlNode& field) {
  Input input{.name = field.name, .place = field.place + ": " + field.name};
  const std::string& text = field.text();
  at(input.place, [&] {
    const size_t colon = std::min(text.find(':'), text.size());
    input.axes = split_outside_brackets(text.substr(0, colon), " \t,");
    for (const std::string& axis : input.axes)
      input.sizes.push_back(at("'" + axis + "'", [&] { return parse_expression(axis); }));
    for (const std::string& trait : split_outside_brackets(text.substr(std::min(colon + 1, text.size())), ", \t"))
      read_trait(input, trait);
    if (input.type == nullptr && input.domain.kind == Domain::Kind::index) input.type = &format("i64");
    if (input.type == nullptr && input.domain.kind == Domain::Kind::mask) input.type = &boolean();
    if (input.type == &boolean()) input.domain = {Domain::Kind::mask};
    if (input.type == &format("i64") && input.domain.kind == Domain::Kind::any)
      reject("say which numbers it holds, as in index(cols)");
    const bool is_real = input.type == nullptr || (is_float(*input.type) && input.type->bytes > 1);
    input.has_gradient = input.has_gradient && is_real && input.domain.kind < Domain::Kind::mask;
  });
  return input;
}

// A size that the first input has as a number is a dimension too, so that its rows can be taken one by one.
void find_leading_dimensions(Formula& formula) {
  std::vector<Dimension>& dimensions = formula.dimensions;
  const Input& first = formula.inputs.front();
  for (size_t i = 0; i < first.axes.size(); ++i) {
    const Instruction& size = first.sizes[i].front();
    const bool is_number = size.kind == Instruction::Kind::integer && size.number >= 1 && size.number <= 0x1p44;
    if (first.sizes[i].size() != 1 || find_named(dimensions, size.text) != nullptr ||
        !(is_number || is_name(size.text)))
      break;
    const auto fixed = static_cast<int64_t>(is_number ? size.number : 0);
    dimensions.push_back(is_number ? Dimension{fmt::format("axis{}", i), fixed, 1, fixed} : Dimension{size.text});
    if (i + 1 < first.axes.size()) ++formula.row_dimensions;
  }
}

void find_dimensions(Formula& formula) {
  constexpr size_t kMost = 8;
  std::vector<Dimension>& dimensions = formula.dimensions;
  find_leading_dimensions(formula);
  for (const Input& input : formula.inputs) {
    for (const Program& size : input.sizes) {
      for (const Instruction& one : size) {
        if (one.kind == Instruction::Kind::name && find_named(dimensions, one.text) == nullptr)
          dimensions.push_back({one.text});
        if (dimensions.size() > kMost) reject("{}: a formula has at most {} dimensions", input.place, kMost);
      }
    }
  }
  if (dimensions.empty()) dimensions.push_back({"axis0", 1, 1, 1});
}

void read_condition(std::vector<Dimension>& dimensions, std::string text) {
  constexpr int64_t kLargest = int64_t{1} << 40;
  std::erase(text, ' ');
  const size_t start = std::min(text.find_first_of("%=<>"), text.size());
  const size_t end = std::min(text.find_first_not_of("%=<>", start), text.size());
  const std::string relation = text.substr(start, end - start);
  if (!contains(std::array{"==", ">=", "<=", ">", "<"}, relation) && !(relation == "%" && text.ends_with("==0")))
    reject("a condition looks like cols%128==0, cols<=4096, cols>=2 or cols==768");
  Dimension& dimension = require_named(dimensions, "dimension", text.substr(0, start));
  const int64_t number = parse_integer(text.substr(end, text.size() - end - (relation == "%" ? 3 : 0)),
                                       relation == ">" ? 0 : 1, relation == "%" ? 1 << 20 : kLargest);
  if (relation == "%") dimension.step = std::lcm(dimension.step, number);
  if (relation == "==" || relation[0] == '>')
    dimension.least = std::max(dimension.least, number + (relation == ">" ? 1 : 0));
  if (relation == "==" || relation[0] == '<')
    dimension.most = std::min(dimension.most, number - (relation == "<" ? 1 : 0));
  if (dimension.step > kLargest || dimension.next_from(1) < dimension.least)
    reject("no size of {} is left", dimension.name);
}

// A key of lists takes an array, or one text with commas.
template <class Use>
void for_each_item(const TomlNode& root, const char* key, Use use) {
  for (const TomlNode& item : root.items_of(key)) {
    for (const std::string& part : split(item.text(), ',')) at(item.place + ": " + key, [&] { use(part); });
  }
}

Program read_program(const TomlNode& node, const std::string& file) {
  return parse_statements(node.text(), {file, node.text_line, node.text_column});
}

void read_options(Formula& formula, const TomlNode& root, std::vector<std::string>& taken) {
  const TomlNode* options = root.find("options");
  for (const TomlNode& field : options == nullptr ? std::vector<TomlNode>() : options->fields_as_written()) {
    at(field.place, [&, &value = field.text()] {
      if (formula.options.size() == kMostTensors) reject("a formula has at most {} options", kMostTensors);
      require_unreserved(field.name);
      require_free_name(field.name, taken);
      formula.options.emplace_back(field.name, parse_number(value));
    });
  }
}

void read_programs(Formula& formula, const TomlNode& statements) {
  if (statements.is_table()) {
    statements.allow_only(formula.dtypes);
    for (const std::string& dtype : formula.dtypes)
      formula.programs[dtype] = read_program(statements.require(dtype), formula.file);
  } else {
    formula.programs[""] = read_program(statements, formula.file);
  }
}

std::string hash_of(const Formula& formula) {
  std::string all = fmt::format("{} {} {}", formula.name, join(formula.dtypes, ","), join(formula.outputs, ","));
  const auto add = [&](const Program& program) {
    for (const Instruction& one : program) {
      const bool is_number = one.kind <= Instruction::Kind::real;
      all += fmt::format(" {}:{}:{}", static_cast<int>(one.kind), is_number ? spell(one.number) : one.text, one.count);
    }
    all += ";";
  };
  for (const auto& [name, least, step, most] : formula.dimensions)
    all += fmt::format(" {}:{}:{}:{}", name, least, step, most);
  for (const auto& [name, value] : formula.options) all += fmt::format(" {}={}", name, spell(value));
  for (const Input& input : formula.inputs) {
    all += fmt::format(" {}:{}:{}:{}", input.name, input.type == nullptr ? "" : input.type->name,
                       static_cast<int>(input.domain.kind), input.has_gradient);
    std::ranges::for_each(input.sizes + input.domain.arguments, add);
  }
  for (const auto& [dtype, program] : formula.programs) {
    all += dtype;
    add(program);
  }
  return fmt::format("{:016x}", XXH3_64bits(all.data(), all.size())).substr(0, 10);
}

}  // namespace

Formula Formula::parse(const std::string& text, const std::string& file) {
  constexpr size_t kLargest = 4 << 20;
  if (text.size() > kLargest) reject("{}: a formula has at most {} MiB", file, kLargest >> 20);
  TomlNode root = TomlNode::parse(text, file);
  root.name = "file";
  if (const TomlNode* inputs = root.find("inputs"); inputs != nullptr && root.find("formula") == nullptr)
    reject("{}: it needs 'formula', which must stand above [inputs] and [options]", file);
  root.allow_only({"version", "name", "description", "dtypes", "where", "outputs", "formula", "inputs", "options"});
  Formula formula{
      .name = root.find("name") != nullptr ? root.find("name")->text() : std::filesystem::path(file).stem().string(),
      .file = file,
      .text = text};
  if (!is_name(formula.name) || formula.name.size() > 100)
    reject("{}: give it a name of letters, digits and _, as in name = \"gated_norm\"", file);

  const TomlNode& inputs = root.require("inputs");
  if (inputs.fields().empty() || inputs.fields().size() > kMostTensors)
    reject("{}: a formula has from 1 to {} inputs", inputs.place, kMostTensors);
  std::vector<std::string> taken;
  for (const TomlNode& field : inputs.fields_as_written()) {
    at(field.place, [&] { require_free_name(field.name, taken); });
    formula.inputs.push_back(read_input(field));
  }
  find_dimensions(formula);
  for (const Dimension& dimension : formula.dimensions)
    at(inputs.place, [&] {
      require_unreserved(dimension.name);
      require_free_name(dimension.name, taken);
    });
  for_each_item(root, "where", [&](const std::string& part) { read_condition(formula.dimensions, part); });
  read_options(formula, root, taken);
  for_each_item(root, "dtypes", [&](const std::string& part) {
    if (!contains(kFloatTypes, lowercase(part))) reject_name("dtype", part, kFloatTypes);
    add_once(formula.dtypes, lowercase(part));
  });
  if (formula.dtypes.empty()) formula.dtypes = kFloatTypes;

  const TomlNode& statements = root.require("formula");
  read_programs(formula, statements);
  for_each_item(root, "outputs", [&](const std::string& part) {
    if (formula.outputs.size() == kMostTensors) reject("a formula has at most {} outputs", kMostTensors);
    require_free_name(formula.outputs.emplace_back(part), taken);
  });
  if (formula.outputs.empty())
    at(statements.place,
       [&] { require_free_name(formula.outputs.emplace_back(formula.programs.begin()->second.back().text), taken); });
  formula.hash = hash_of(formula);
  return formula;
}

const Program& Formula::program_for(std::string_view dtype) const {
  return (programs.contains(dtype) ? programs.find(dtype) : programs.begin())->second;
}

}  // namespace normcheck::formula
