#include "reference/language/formula.h"

#include <xxhash.h>

#include "reference/language/inputs.h"
#include "reference/language/options.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

constexpr size_t kMostTensors = 256;

// These are the keys of case ids, of suites and of conditions.
void require_unreserved(const std::string& name) {
  if (contains(split("seed,saved,dtype,inputs,shape,op,on,dy,dims,pad,out_pad,misalign,in_place,layout,view,frozen,"
                     "stats,recompute",
                     ','),
               name))
    reject("the name {} is reserved", name);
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
        const Option* option = find_named(formula.options, one.text);
        if (option != nullptr && option->kind == Option::Kind::integer) continue;
        if (one.kind == Instruction::Kind::name && find_named(dimensions, one.text) == nullptr)
          dimensions.push_back({one.text});
        if (dimensions.size() > kMost) reject("{}: a formula has at most {} dimensions", input.place, kMost);
      }
    }
  }
  if (dimensions.empty()) dimensions.push_back({"axis0", 1, 1, 1});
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
  for_each_item(root, "codes", [&](const std::string& part) {
    if (part != "y" || part != formula.outputs.front()) reject("only the first output can be codes; name it y");
    formula.coded = part;
  });
}

void read_dtypes(Formula& formula, const TomlNode& root, const std::vector<std::string>& possible_dtypes) {
  for_each_item(root, "dtypes", [&](const std::string& part) {
    if (!contains(possible_dtypes, lowercase(part))) reject_name("dtype", part, possible_dtypes);
    add_once(formula.dtypes, lowercase(part));
  });
  if (formula.dtypes.empty()) formula.dtypes = kFloatTypes;
  for_each_item(root, "on_request", [&](const std::string& part) {
    if (!contains(formula.dtypes, lowercase(part))) reject_name("dtype", part, formula.dtypes);
    if (lowercase(part) == formula.dtypes.front()) reject("{} is the first dtype, which every sweep has", part);
    add_once(formula.dtypes_on_request, lowercase(part));
  });
}

void read_traits(Formula& formula, const TomlNode& root) {
  const auto flag = [&](const std::string& key, bool fallback) {
    const TomlNode* node = root.find(key);
    return node == nullptr ? fallback : at(node->place, [&text = node->text()] { return parse_flag(text); });
  };
  formula.is_layer = flag("layer", false);
  formula.quotes_lines = flag("quote_lines", true);
  formula.takes_any_rank = flag("any_rank", false);
  if (!formula.takes_any_rank) return;
  const auto is_flat = [](const Input& input) {
    return !contains(input.axes, "rows") || (input.axes.front() == "rows" && input.axes.size() <= 2);
  };
  if (join(formula.inputs.front().axes, " ") != "rows cols" || formula.dimensions.size() != 2 ||
      formula.row_dimensions != 1 || !std::ranges::all_of(formula.inputs, is_flat))
    reject("{}: any_rank needs a first input of \"rows cols\", no other dimension, and at most one size after rows",
           root.require("any_rank").place);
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

Sides read_sides(const TomlNode& root, const std::string& file) {
  const std::vector<std::string> covers = {"all", "between", "some"};
  Sides sides;
  for (const TomlNode& side : root.items_of("sides")) sides.programs.push_back(read_program(side, file));
  if (const TomlNode* cover = root.find("sides_cover")) {
    if (!contains(covers, cover->text())) at(cover->place, [&] { reject_name("cover", cover->text(), covers); });
    sides.cover = static_cast<Sides::Cover>(std::ranges::find(covers, cover->text()) - covers.begin());
  }
  return sides;
}

Recorded read_recorded(const TomlNode& table) {
  table.allow_only({"hash", "lines", "options", "inputs", "work", "words", "cases"});
  Recorded recorded{table.require("hash").text(), contains(table.texts_of("lines"), "true"), table.texts_of("options"),
                    table.texts_of("inputs")};
  if (const TomlNode* work = table.find("work"))
    recorded.work = at(work->place, [&] { return parse_expression(work->text()); });
  recorded.words = table.texts_of("words");
  for (const TomlNode& entry : table.items_of("cases"))
    recorded.entries.emplace_back(entry.require("key").text(), entry.require("text").text());
  return recorded;
}

std::string spelling_of(const Program& program) {
  std::string all;
  for (const Instruction& one : program) {
    const bool is_number = one.kind <= Instruction::Kind::real;
    all += fmt::format(" {}:{}:{}", static_cast<int>(one.kind), is_number ? to_text(one.number) : one.text, one.count);
    if (!one.condition.empty()) all += " if" + spelling_of(one.condition);
  }
  return all + ";";
}

std::string hash_of(const Formula& formula) {
  std::string all = fmt::format("{} {} {} {} {}", formula.name, join(formula.dtypes, ","), join(formula.outputs, ","),
                                join(formula.saved, ","), formula.row_dimensions);
  for (const Dimension& one : formula.dimensions)
    all += fmt::format(" {}:{}:{}:{}:{}:{}", one.name, one.least, one.step, one.most, one.divisor, one.folds);
  for (const Option& one : formula.options)
    all += fmt::format(" {}={}:{}:{}:{}:{}:{}", one.name, one.fallback, static_cast<int>(one.kind),
                       join(one.choices, ","), to_text(one.least), to_text(one.most), one.feature);
  for (const auto& [name, condition] : formula.option_conditions) all += name + spelling_of(condition);
  for (const Input& input : formula.inputs) {
    all += fmt::format(" {}:{}:{}:{}", input.name, input.type == nullptr ? input.type_option : input.type->name,
                       static_cast<int>(input.domain.kind), input.has_gradient);
    for (const Program& part : input.sizes + input.domain.arguments + std::vector<Program>{input.condition})
      all += spelling_of(part);
  }
  for (const auto& [dtype, program] : formula.programs) all += dtype + spelling_of(program);
  for (const Program& side : formula.sides.programs) all += spelling_of(side);
  for (const Relation& one : formula.relations)
    all += fmt::format("{}{}{}", spelling_of(one.has), one.is_multiple, spelling_of(one.needs));
  for (const OpenRounding& one : formula.roundings) all += one.name + spelling_of(one.unsaid + one.either);
  all += formula.coded + formula.recorded.hash + join(formula.dtypes_on_request, ",");
  all += fmt::format("{}{}{}", formula.takes_any_rank ? " any_rank" : "", formula.is_layer ? " layer" : "",
                     formula.quotes_lines ? "" : " unquoted");
  return fmt::format("{:016x}", XXH3_64bits(all.data(), all.size())).substr(0, 10);
}

}  // namespace

void require_free_name(const std::string& name, std::vector<std::string>& taken) {
  if (!is_name(name) || name == "if") reject("'{}' is no name; a name has letters, digits and _", name);
  if (contains(taken, name)) reject("the name {} is taken", name);
  taken.push_back(name);
}

Formula Formula::parse(const std::string& text, const std::string& file,
                       const std::vector<std::string>& possible_dtypes) {
  constexpr size_t kLargest = 256 << 20;
  if (text.size() > kLargest) reject("{}: a formula has at most {} MiB", file, kLargest >> 20);
  TomlNode root = TomlNode::parse(text, file);
  root.name = "file";
  if (const TomlNode* inputs = root.find("inputs"); inputs != nullptr && root.find("formula") == nullptr)
    reject("{}: it needs 'formula', which must stand above [inputs] and [options]", file);
  root.allow_only({"version",    "name",     "description", "dtypes",     "where",       "rows",
                   "folds",      "outputs",  "saved",       "formula",    "inputs",      "options",
                   "roundings",  "codes",    "overwrites",  "sides",      "sides_cover", "recorded",
                   "on_request", "any_rank", "layer",       "quote_lines"});
  Formula formula{
      .name = root.find("name") != nullptr ? root.find("name")->text() : std::filesystem::path(file).stem().string(),
      .file = file,
      .text = text};
  if (!is_name(formula.name) || formula.name.size() > 100)
    reject("{}: give it a name of letters, digits and _, as in name = \"gated_norm\"", file);

  const TomlNode* options = root.find("options");
  if (options != nullptr) read_options(formula, *options);
  if (const TomlNode* roundings = root.find("roundings")) read_roundings(formula, *roundings);
  std::vector<std::string> taken;
  read_inputs(formula, root.require("inputs"), taken);
  if (options != nullptr) take_names_of_options(formula, *options, taken);
  if (const TomlNode* rows = root.find("rows")) read_rows(formula, *rows);
  if (const TomlNode* folds = root.find("folds"))
    at(folds->place, [&, &name = folds->text()] { require_named(formula.dimensions, "dimension", name).folds = true; });
  for_each_item(root, "where", [&](const std::string& part) { read_condition(formula, part); });
  add_relations_of_domains(formula);
  for_each_item(root, "overwrites", [&](const std::string& part) {
    formula.overwrites.push_back(require_named(formula.inputs, "input", part).name);
  });
  read_dtypes(formula, root, possible_dtypes);
  read_traits(formula, root);

  read_programs(formula, root.require("formula"));
  read_results(formula, root, taken);
  formula.sides = read_sides(root, file);
  if (const TomlNode* recorded = root.find("recorded")) formula.recorded = read_recorded(*recorded);
  formula.hash = hash_of(formula);
  return formula;
}

Recording Recording::parse(const std::string& text) {
  const std::string file = "the recorded lines";
  const TomlNode root = TomlNode::parse(text, file);
  return {read_program(root.require("formula"), file), read_sides(root, file)};
}

bool Formula::is_recorded_under(const Settings& settings) const {
  return recorded.has_lines ||
         std::ranges::any_of(recorded.options, [&](const std::string& name) { return settings.contains(name); });
}

bool Formula::mentions(std::string_view words) const {
  const std::vector<std::string> wanted = split(words, ' ');
  const auto is_wanted = [&](const std::string& word) { return contains(wanted, word); };
  const auto has_one = [&](const Instruction& one) {
    return is_wanted(one.text) || std::ranges::any_of(one.condition, is_wanted, &Instruction::text);
  };
  return std::ranges::any_of(recorded.words, is_wanted) || std::ranges::any_of(programs.begin()->second, has_one);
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
