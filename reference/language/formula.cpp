#include "reference/language/formula.h"

#include <xxhash.h>

#include <numeric>

#include "reference/language/options.h"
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
  if (contains(split("seed,saved,dtype,inputs,shape,op,on,dy,dims,pad,out_pad,misalign,in_place,layout,view,frozen,"
                     "stats,recompute",
                     ','),
               name))
    reject("the name {} is reserved", name);
}

void read_trait(Input& input, const std::string& trait, Options& options) {
  const std::vector<std::string> kinds = {"any", "normal", "positive", "uniform", "mask", "index"};
  constexpr std::array<size_t, 6> kArities = {0, 2, 0, 2, 0, 1};
  const std::string word = lowercase(trim(trait.substr(0, trait.find('('))));
  if (word == "dtype") return;
  if (Option* option = find_named(options, trait); option != nullptr && option->kind == Option::Kind::type) {
    add_once(option->typed, input.name);
    input.type_option = trait;
  } else if (word == "constant") {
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

void read_condition(Formula& formula, std::string text) {
  constexpr int64_t kLargest = int64_t{1} << 40;
  std::erase(text, ' ');
  const size_t start = std::min(text.find_first_of("%=<>"), text.size());
  const size_t end = std::min(text.find_first_not_of("%=<>", start), text.size());
  const std::string relation = text.substr(start, end - start);
  if (!contains(std::array{"==", ">=", "<=", ">", "<"}, relation) && !(relation == "%" && text.ends_with("==0")))
    reject("a condition looks like cols%128==0, cols<=4096, cols>=2 or cols==768");
  Dimension& dimension = require_named(formula.dimensions, "dimension", text.substr(0, start));
  const std::string limit = text.substr(end, text.size() - end - (relation == "%" ? 3 : 0));
  if (const Option* option = find_named(formula.options, limit); option != nullptr && relation == "%") {
    if (option->kind != Option::Kind::integer || option->least < 1 || !dimension.divisor.empty())
      reject("a size may be a multiple of one option, which has kind = \"whole\" and least = 1");
    dimension.divisor = limit;
    if (dimension.under(formula.options, {}).next_from(1) < dimension.least)
      reject("no size of {} is left", dimension.name);
    return;
  }
  const int64_t number = parse_integer(limit, relation == ">" ? 0 : 1, relation == "%" ? 1 << 20 : kLargest);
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

// A flag is named only in conditions, so it may have the name of the input that it stands for.
void take_names_of_options(const Formula& formula, const TomlNode& options, std::vector<std::string>& taken) {
  for (const Option& option : formula.options) {
    at(options.require(option.name).place, [&] {
      require_unreserved(option.name);
      if (option.kind != Option::Kind::flag || find_named(formula.inputs, option.name) == nullptr)
        require_free_name(option.name, taken);
    });
  }
}

// The rows are taken one by one, and a kernel may get them with a stride.
void read_rows(Formula& formula, const TomlNode& rows) {
  const std::vector<std::string> names = split_outside_brackets(rows.text(), " \t,");
  const std::vector<std::string> leading = names_of(std::span(formula.dimensions).first(formula.row_dimensions));
  if (names.size() > leading.size() || !std::equal(names.begin(), names.end(), leading.begin()))
    reject("{}: rows must name the first dimensions of the first input, and leave it one more", rows.place);
  formula.row_dimensions = names.size();
}

void read_inputs(Formula& formula, const TomlNode& inputs, std::vector<std::string>& taken) {
  for (const TomlNode& field : inputs.fields_as_written()) {
    at(field.place, [&] { require_free_name(field.name, taken); });
    for (const TomlNode& form : inputs.items_of(field.name)) {
      if (formula.inputs.size() == kMostTensors)
        reject("{}: a formula has from 1 to {} inputs", inputs.place, kMostTensors);
      formula.inputs.push_back(read_input(form, formula.options));
    }
  }
  if (formula.inputs.empty()) reject("{}: a formula has from 1 to {} inputs", inputs.place, kMostTensors);
  find_dimensions(formula);
  for (const Dimension& dimension : formula.dimensions) {
    at(inputs.place, [&] {
      require_unreserved(dimension.name);
      require_free_name(dimension.name, taken);
    });
  }
}

void read_results(Formula& formula, const TomlNode& root, std::vector<std::string>& taken) {
  for_each_item(root, "outputs", [&](const std::string& part) {
    if (formula.outputs.size() == kMostTensors) reject("a formula has at most {} outputs", kMostTensors);
    require_free_name(formula.outputs.emplace_back(part), taken);
  });
  if (formula.outputs.empty()) {
    at(root.require("formula").place,
       [&] { require_free_name(formula.outputs.emplace_back(formula.programs.begin()->second.back().text), taken); });
  }
  for_each_item(root, "saved", [&](const std::string& part) {
    if (formula.saved.size() == kMostTensors) reject("a formula saves at most {} results", kMostTensors);
    if (!contains(formula.outputs, part)) require_free_name(part, taken);
    add_once(formula.saved, part);
  });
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

std::string spelling_of(const Program& program) {
  std::string all;
  for (const Instruction& one : program) {
    const bool is_number = one.kind <= Instruction::Kind::real;
    all += fmt::format(" {}:{}:{}", static_cast<int>(one.kind), is_number ? spell(one.number) : one.text, one.count);
    if (!one.condition.empty()) all += " if" + spelling_of(one.condition);
  }
  return all + ";";
}

std::string hash_of(const Formula& formula) {
  std::string all = fmt::format("{} {} {} {} {}", formula.name, join(formula.dtypes, ","), join(formula.outputs, ","),
                                join(formula.saved, ","), formula.row_dimensions);
  for (const auto& [name, least, step, most, divisor, folds] : formula.dimensions)
    all += fmt::format(" {}:{}:{}:{}:{}:{}", name, least, step, most, divisor, folds);
  for (const Option& one : formula.options)
    all += fmt::format(" {}={}:{}:{}:{}:{}:{}", one.name, one.fallback, static_cast<int>(one.kind),
                       join(one.choices, ","), spell(one.least), spell(one.most), one.feature);
  for (const auto& [name, condition] : formula.option_conditions) all += name + spelling_of(condition);
  for (const Input& input : formula.inputs) {
    all += fmt::format(" {}:{}:{}:{}", input.name, input.type == nullptr ? input.type_option : input.type->name,
                       static_cast<int>(input.domain.kind), input.has_gradient);
    for (const Program& part : input.sizes + input.domain.arguments + std::vector<Program>{input.condition})
      all += spelling_of(part);
  }
  for (const auto& [dtype, program] : formula.programs) all += dtype + spelling_of(program);
  return fmt::format("{:016x}", XXH3_64bits(all.data(), all.size())).substr(0, 10);
}

}  // namespace

void require_free_name(const std::string& name, std::vector<std::string>& taken) {
  if (!is_name(name) || name == "if") reject("'{}' is no name; a name has letters, digits and _", name);
  if (contains(taken, name)) reject("the name {} is taken", name);
  taken.push_back(name);
}

Formula Formula::parse(const std::string& text, const std::string& file) {
  constexpr size_t kLargest = 4 << 20;
  if (text.size() > kLargest) reject("{}: a formula has at most {} MiB", file, kLargest >> 20);
  TomlNode root = TomlNode::parse(text, file);
  root.name = "file";
  if (const TomlNode* inputs = root.find("inputs"); inputs != nullptr && root.find("formula") == nullptr)
    reject("{}: it needs 'formula', which must stand above [inputs] and [options]", file);
  root.allow_only({"version", "name", "description", "dtypes", "where", "rows", "folds", "outputs", "saved", "formula",
                   "inputs", "options"});
  Formula formula{
      .name = root.find("name") != nullptr ? root.find("name")->text() : std::filesystem::path(file).stem().string(),
      .file = file,
      .text = text};
  if (!is_name(formula.name) || formula.name.size() > 100)
    reject("{}: give it a name of letters, digits and _, as in name = \"gated_norm\"", file);

  const TomlNode* options = root.find("options");
  if (options != nullptr) read_options(formula, *options);
  std::vector<std::string> taken;
  read_inputs(formula, root.require("inputs"), taken);
  if (options != nullptr) take_names_of_options(formula, *options, taken);
  if (const TomlNode* rows = root.find("rows")) read_rows(formula, *rows);
  if (const TomlNode* folds = root.find("folds"))
    at(folds->place, [&, &name = folds->text()] { require_named(formula.dimensions, "dimension", name).folds = true; });
  for_each_item(root, "where", [&](const std::string& part) { read_condition(formula, part); });
  for_each_item(root, "dtypes", [&](const std::string& part) {
    if (!contains(kFloatTypes, lowercase(part))) reject_name("dtype", part, kFloatTypes);
    add_once(formula.dtypes, lowercase(part));
  });
  if (formula.dtypes.empty()) formula.dtypes = kFloatTypes;

  read_programs(formula, root.require("formula"));
  read_results(formula, root, taken);
  formula.hash = hash_of(formula);
  return formula;
}

std::string Formula::place_of(int line) const {
  constexpr size_t kMostQuoted = 120;
  std::string_view rest = text;
  // A text with escapes has more lines than its file.
  for (int skipped = 1; skipped < line; ++skipped) rest.remove_prefix(std::min(rest.find('\n'), rest.size() - 1) + 1);
  rest = rest.substr(0, rest.find_first_of("#\n"));
  const std::string_view quoted = trim(rest.substr(0, rest.find(" if ")));
  return fmt::format("line {} of the formula ({}{})", line, valid_utf8(quoted.substr(0, kMostQuoted)),
                     quoted.size() > kMostQuoted ? " ..." : "");
}

const Program& Formula::program_for(std::string_view dtype) const {
  return (programs.contains(dtype) ? programs.find(dtype) : programs.begin())->second;
}

}  // namespace normcheck::formula
