#include "reference/operators/formula/formulas.h"

#include <filesystem>

#include "reference/operators/call_options.h"
#include "reference/operators/codes/coded.h"
#include "reference/operators/formula/fills.h"
#include "reference/operators/formula/pass.h"
#include "support/input_error.h"

namespace normcheck {
namespace formula {
namespace {

// Raises each dimension's least size to the first at which the formula can be evaluated, so that its example can.
void find_least_sizes(Formula& formula, Shape sizes) {
  constexpr int kTries = 256;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Dimension dimension = formula.dimensions[i].under(formula.options, {});
    const int64_t known = sizes[i];
    sizes[i] = dimension.next_from(1);
    for (int tries = 0; sizes[i] != known; sizes[i] = ++tries < kTries ? dimension.next_from(sizes[i] + 1) : known) {
      try {
        const Instance instance(formula, {&format(formula.dtypes.front()), formula.fitted(sizes)});
        break;
      } catch (const InputError&) {
        continue;
      }
    }
    if (sizes[i] != dimension.next_from(1)) formula.dimensions[i].least = sizes[i];
  }
}

// So that a mistake shows when the file is read, and not in the first case that runs its line.
void try_each_branch(const Formula& formula, const Shape& sizes) {
  for (const std::string& dtype : formula.dtypes) const Instance instance(formula, {&format(dtype), sizes});
  for (const Option& option : formula.options) {
    for (const std::string& value : option.values()) unlike_sizes(formula, {{option.name, value}});
  }
}

// Inputs of one shape may have their special values in the same places.
std::vector<std::string> takers_of_families(const Formula& formula, bool with_pairs) {
  constexpr size_t kMostPairs = 8;
  std::vector<const Input*> open;
  std::vector<std::string> names;
  for (const Input& input : formula.inputs) {
    if (!takes_families(input) || contains(names, input.name) || contains(formula.recorded.inputs, input.name))
      continue;
    open.push_back(&input);
    names.push_back(input.name);
  }
  for (size_t second = 0; second < open.size() && with_pairs; ++second) {
    for (size_t first = 0; first < second && names.size() < open.size() + kMostPairs; ++first) {
      if (open[first]->axes == open[second]->axes) names.push_back(names[first] + "+" + names[second]);
    }
  }
  return names.empty() ? std::vector<std::string>{"none"} : names;
}

Options options_of(const std::shared_ptr<const Formula>& formula, bool is_backward, bool is_users) {
  Options options = formula->options;
  for (const auto& [name, condition] : formula->option_conditions) {
    find_named(options, name)->applies = [formula, &condition = condition](const Problem& problem) {
      return Conditions(formula->options, problem.settings(), problem.dtype()).hold(condition);
    };
  }
  options.push_back(Option::choice("on", takers_of_families(*formula, is_users)).for_tensors());
  if (is_backward) options.push_back(dy_option());
  if (is_backward && !formula->saved.empty()) options.push_back(Option::flag("recompute", false).needs("recompute"));
  const auto is_statistic = [&](const std::string& name) { return !contains(formula->outputs, name); };
  if (!is_backward && std::ranges::any_of(formula->saved, is_statistic))
    options.push_back(Option::flag("stats", true).for_tensors());
  return options;
}

std::vector<Tightening> formula_tightenings(const Problem& problem) {
  std::vector<Tightening> fields = {depth_tightening()};
  if (problem.dtype().bytes == 2) fields.push_back({"steps_rounded=false"});
  return fields;
}

void add_block(Shape& blocks, double number) {
  if (number >= 8 && number <= 4096 && number == std::floor(number)) add_once(blocks, static_cast<int64_t>(number));
}

void find_blocks(Operator& op, const Formula& formula) {
  for (const Instruction& one : formula.programs.begin()->second) {
    if (one.kind == Instruction::Kind::integer) add_block(op.blocks, one.number);
  }
  for (const std::string& word : formula.recorded.words) add_block(op.blocks, std::strtod(word.c_str(), nullptr));
  for (const Input& input : formula.inputs) {
    for (const Program& size : input.sizes) {
      if (size.size() == 1) std::erase(op.blocks, size[0].number);  // that is a fixed size
    }
  }
}

void describe_use(Dimension& dimension, const Input& input) {
  const auto has_it = [&](const Program& part) {
    return std::ranges::count(part, dimension.name, &Instruction::text) > 0;
  };
  const bool has_indices = input.domain.kind == Domain::Kind::index || input.domain.kind == Domain::Kind::distinct;
  dimension.is_indexed = dimension.is_indexed || (has_indices && has_it(input.domain.arguments.front()));
  if (input.domain.kind == Domain::Kind::offsets && !input.sizes.empty()) {
    dimension.is_split = dimension.is_split || has_it(input.domain.arguments.front());
    dimension.counts_parts = dimension.counts_parts || has_it(input.sizes.back());
  }
  for (const Program& size : input.sizes) {
    for (size_t i = 1; i < size.size() && has_it(size); ++i) {
      if (size[i].text == "//") add_block(dimension.blocks, size[i - 1].number);
    }
  }
}

// All that the harness asks about an operator follows from its file. The name of a user's formula ends in its hash.
Operator operator_for(const std::shared_ptr<const Formula>& formula, Goal goal, bool is_users) {
  const bool is_backward = goal == Goal::backward;
  const std::string ending = is_users ? "-" + formula->hash : "";
  const auto pass = std::make_shared<Pass>(formula, goal);
  Operator op{
      .name = formula->name + (is_backward ? "_backward" : "") + ending,
      .forward = is_backward ? formula->name + ending : "",
      .dtypes = formula->dtypes,
      .dtypes_on_request = formula->dtypes_on_request,
      .dimensions = formula->dimensions,
      .row_dimensions = formula->row_dimensions,
      .options = options_of(formula, is_backward, is_users),
      .tensors = [pass](const Problem& problem) { return pass->outline_of(problem).tensors; },
      .make_reference = std::bind_front(&Pass::reference_for, pass),
      .open_roundings = std::bind_front(&Pass::open_roundings_of, pass),
      .couples_rows = [pass](const Problem& problem) { return pass->structure_for(problem.settings()).couples_rows; },
      .tightenings = formula_tightenings,
      .formula = formula->text,
      .work = [pass](const Problem& problem) { return pass->outline_of(problem).work; },
      .lines = formula,
      .has_form = std::bind_front(&Pass::has_form, pass)};
  for (const Input& input : formula->inputs) add_once(op.by_position, input.name);
  for (const Option& option : formula->options) {
    if (option.kind != Option::Kind::type) add_once(op.by_position, option.name);
  }
  if (is_backward && !formula->saved.empty()) {
    op.recomputing = "recompute=true";
    op.saver = std::bind_front(&Pass::reference_for, std::make_shared<Pass>(formula, Goal::saved));
  }
  if (is_backward && formula->mentions("logp_rounded")) op.autograd_contract = "logp_rounded=true";
  op.is_layer = formula->is_layer && !is_backward;
  op.takes_any_rank = formula->takes_any_rank;
  if (op.takes_any_rank && op.dimensions.front().least == 1) op.dimensions.front().least = 0;
  op.overwrites = formula->overwrites;
  find_blocks(op, *formula);
  for (Dimension& dimension : op.dimensions) {
    for (const Input& input : formula->inputs) describe_use(dimension, input);
  }
  op.takes_masks = formula->mentions("softmax log_softmax logsumexp");
  op.guards_masks =
      op.takes_masks || formula->mentions("inf") || (formula->mentions("exp") && formula->mentions("max maximum"));
  op.follows_answers = formula->mentions("argmax argmin argsort argtopk argmax_pool sort topk assume") ||
                       formula->recorded.has_lines || !formula->recorded.options.empty();
  if (!formula->relations.empty()) op.fitted = [formula](Shape sizes) { return formula->fitted(std::move(sizes)); };
  op.size_of = [formula](const std::string& axis, const Shape& sizes) {
    return static_cast<int64_t>(std::clamp(formula->value_at(parse_expression(axis), sizes), -0x1p62, 0x1p62));
  };
  op.undefined = std::bind_front(&Pass::undefined_in, pass);
  op.logits = std::bind_front(&Pass::logits_in, pass);
  if (!is_backward && !formula->coded.empty()) return at(formula->file, [&] { return with_codes(std::move(op)); });
  return op;
}

void add_domain_options(Options& options, const Formula& formula) {
  for (const Input& input : formula.inputs) {
    const std::string name = domain_option(input.name);
    const bool is_real = input.type == nullptr || is_float(*input.type);
    if (takes_families(input) && is_real && !contains(formula.recorded.inputs, input.name) &&
        find_named(options, name) == nullptr)
      options.push_back(Option::choice(name, kDomains).for_tensors());
  }
}

Operator users_pass(const std::shared_ptr<const Formula>& formula, Goal goal,
                    const std::shared_ptr<Recordings>& recordings) {
  Operator op = operator_for(formula, goal, true);
  op.recordings = recordings;
  add_domain_options(op.options, *formula);
  op.check = [tensors = op.tensors](const Problem& problem) { tensors(problem); };  // not all sizes go together
  return op;
}

const Operator& add(const std::string& text, const std::string& file) {
  const auto formula = std::make_shared<Formula>(Formula::parse(text, file));
  const Operator* known = find_named(operators(), formula->name + "-" + formula->hash);
  const bool is_recorded = !formula->recorded.hash.empty();
  const auto recordings = known != nullptr ? known->recordings : is_recorded ? std::make_shared<Recordings>() : nullptr;
  for (const Recordings::Entry& entry :
       is_recorded ? std::exchange(formula->recorded.entries, {}) : std::vector<Recordings::Entry>())
    recordings->add(entry);
  if (known != nullptr) return *known;
  if (is_recorded) {
    formula->text.resize(std::min(text.find(Recordings::kHeading), text.size()));
    recordings->made_inputs = formula->recorded.inputs;
    recordings->has_lines_of = [formula](const Problem& problem) {
      return formula->is_recorded_under(problem.settings());
    };
  }
  const Shape sizes = unlike_sizes(*formula, {});
  find_least_sizes(*formula, sizes);
  try_each_branch(*formula, sizes);
  if (std::ranges::any_of(formula->inputs, &Input::has_gradient) &&
      Pass(formula, Goal::backward).structure_for({}).has_outputs)
    add_operator(users_pass(formula, Goal::backward, recordings));
  return add_operator(users_pass(formula, Goal::forward, recordings));
}

}  // namespace
}  // namespace formula

const Operator& add_formula(const std::string& text, const std::string& file) {
  static std::mutex mutex;  // two runs may be read at once
  const std::scoped_lock lock(mutex);
  return formula::add(text, file);
}

std::vector<FormulaText> formulas_of(const std::vector<std::string>& ops) {
  std::vector<FormulaText> formulas;
  for (const Operator& op : operators()) {
    if (op.name != op.plain_name() && contains(ops, op.name))
      add_once(formulas, FormulaText(std::filesystem::path(op.lines->file).filename(), op.formula));
  }
  return formulas;
}

Operator lone_pass(const std::string& text, const std::string& file, bool is_backward) {
  const auto parsed = std::make_shared<formula::Formula>(formula::Formula::parse(text, file));
  if (parsed->recorded.has_lines) reject("{} is recorded for each case; give its function", parsed->name);
  formula::find_least_sizes(*parsed, unlike_sizes(*parsed, {}));
  return with_call_options(
      formula::users_pass(parsed, is_backward ? formula::Goal::backward : formula::Goal::forward, nullptr));
}

std::vector<Operator> passes_of_stock_formula(const std::string& text, const std::string& file,
                                              const std::map<std::string, std::string>& stand_ins) {
  const auto parsed = std::make_shared<formula::Formula>(formula::Formula::parse(text, file, names_of(formats())));
  parsed->stand_ins = stand_ins;
  std::vector passes = {formula::operator_for(parsed, formula::Goal::forward, false)};
  if (parsed->dtypes == kFloatTypes) passes.push_back(formula::operator_for(parsed, formula::Goal::backward, false));
  return passes;
}

}  // namespace normcheck
