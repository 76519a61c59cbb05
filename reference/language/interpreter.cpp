#include "reference/language/interpreter.h"

#include <mutex>
#include <numbers>
#include <unordered_map>

#include "reference/graph/build.h"
#include "reference/language/library.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

using Code = Instruction::Kind;

class Machine {
 public:
  Machine(Scope& scope, Names& names, const std::string* file) : scope_(scope), names_(names), file_(file) {}

  Argument run(std::span<const Instruction> program) {
    for (size_t i = 0; i < program.size(); ++i) {
      const Instruction& instruction = program[i];
      if (file_ != nullptr) scope_.graph.line = instruction.line;
      try {
        if (!skips_table(program, i)) execute(instruction);
      } catch (const InputError& error) {
        if (file_ == nullptr) throw;
        reject("{}:{}:{}: {}", *file_, instruction.line, instruction.column, error.what());
      }
    }
    return stack_.empty() ? last_ : stack_.back();
  }

 private:
  // Reads a long list of plain numbers at once.
  bool skips_table(std::span<const Instruction> program, size_t& place) {
    constexpr size_t kLong = 17;
    if (place < scanned_) return false;
    std::vector<double> numbers;
    for (scanned_ = place; scanned_ < program.size(); ++scanned_) {
      const Instruction& next = program[scanned_];
      const bool is_infinity = next.kind == Code::name && next.text == "inf" && !names_.contains("inf");
      if (next.kind <= Code::real || is_infinity) {
        numbers.push_back(is_infinity ? kInfinity : next.number);
      } else if (next.kind == Code::call && next.text == "neg" && next.count == 1 && !numbers.empty()) {
        numbers.back() = -numbers.back();
      } else {
        break;
      }
    }
    const bool is_list =
        scanned_ < program.size() && program[scanned_].kind == Code::list && program[scanned_].count == numbers.size();
    if (!is_list || numbers.size() < kLong) return false;
    stack_.push_back({.numbers = std::move(numbers)});
    place = scanned_;
    return true;
  }

  void execute(const Instruction& instruction) {
    switch (instruction.kind) {
      case Code::integer:
      case Code::real:
        return push(instruction, {literal(scope_.graph, instruction.number,
                                          format(instruction.kind == Code::real ? "f32" : "i64"))});
      case Code::name: return push(instruction, named(instruction.text));
      case Code::keyword: stack_.back().keyword = instruction.text; return;
      case Code::list: return stack_.push_back({.items = flat(pop(instruction.count))});
      case Code::call: return stack_.push_back({result_of(instruction)});
      case Code::assign: last_ = names_[instruction.text] = pop(1).front();
    }
  }

  // Eager code rounds what each of the user's own calls gives, and within one only a step that it has written out.
  Term result_of(const Instruction& instruction) {
    const size_t first_new = scope_.graph.nodes().size();
    const Term result = call(scope_, instruction.text, pop(instruction.count));
    const Mutation& mutation = scope_.mutation;
    const bool is_here = scope_.mutates(Mutation::Kind::narrow);
    if (file_ == nullptr) return is_here && mutation.name == instruction.text ? mutation.narrowed(result) : result;
    const bool is_its_step = is_here && mutation.name.empty() &&
                             (mutation.column == 0 || mutation.column == instruction.column) &&
                             before_moves(result)->index >= first_new;  // it does more than move elements
    const bool is_narrowed = is_its_step || scope_.mutates(Mutation::Kind::throughout);
    return mutation.as_stored(is_narrowed ? mutation.narrowed(result) : result);
  }

  void push(const Instruction& instruction, Argument value) {
    const bool is_here = file_ != nullptr && scope_.mutation.column == instruction.column && value.term != nullptr;
    if (is_here && scope_.mutates(Mutation::Kind::cut)) value.term = detach(value.term);
    if (is_here && scope_.mutates(Mutation::Kind::constant))
      value.term = literal(scope_.graph, scope_.mutation.number, format("f32"));
    value.keyword.clear();
    stack_.push_back(std::move(value));
  }

  std::vector<Argument> pop(size_t count) {
    const auto first = stack_.end() - static_cast<ptrdiff_t>(count);
    std::vector<Argument> last(std::make_move_iterator(first), std::make_move_iterator(stack_.end()));
    stack_.erase(first, stack_.end());
    return last;
  }

  static std::vector<Argument> flat(std::vector<Argument> items) {
    for (const Argument& item : items) {
      if (item.term == nullptr || !item.keyword.empty()) reject("a list holds tensors or numbers, with no names");
    }
    return items;
  }

  Argument named(const std::string& name) {
    if (const auto found = names_.find(name); found != names_.end()) return found->second;
    if (name == "true" || name == "false") return {literal(scope_.graph, name == "true" ? 1 : 0, boolean())};
    if (name == "inf" || name == "pi")
      return {literal(scope_.graph, name == "inf" ? kInfinity : std::numbers::pi, format("f32"))};
    if (name == "dtype" || contains(type_names(), name))
      return scope_.type(name == "dtype" ? scope_.dtype : type_named(name));
    std::vector<std::string> known;
    for (const auto& entry : names_) known.push_back(entry.first);
    reject_name("name", name, known);
  }

  Scope& scope_;
  Names& names_;
  const std::string* file_;  // null for text that is not the user's
  std::vector<Argument> stack_;
  Argument last_;
  size_t scanned_ = 0;
};

int64_t whole(double number) {
  if (number != std::floor(number) || !(std::abs(number) <= 0x1p44)) reject("a whole number is due, not {}", number);
  return static_cast<int64_t>(number);
}

// Types can only be compared.
double number_of_type(std::string_view name) {
  return static_cast<double>(std::ranges::find(type_names(), name) - type_names().begin());
}

}  // namespace

const Program& parsed_once(std::string_view text) {
  static std::mutex mutex;
  static std::map<std::string, Program, std::less<>> programs;
  const std::scoped_lock lock(mutex);
  if (const auto found = programs.find(text); found != programs.end()) return found->second;
  return programs[std::string(text)] =
             text.find('\n') == std::string::npos ? parse_expression(text) : parse_statements(text);
}

Argument Scope::type(const Format& type) { return {constant(graph, {0}, type, {})}; }

Term Argument::tensor() const {
  if (term == nullptr) reject("a tensor or a number is due, not a list");
  return term;
}

double Argument::number() const {
  if (!is_literal(tensor())) reject("a plain number is due, not a tensor");
  return number_in(term);
}

int64_t Argument::integer() const { return whole(number()); }

Shape Argument::integers() const {
  Shape all;
  for (const double number : numbers) all.push_back(whole(number));
  if (!numbers.empty()) return all;
  for (const Argument& item : list()) all.push_back(item.integer());
  return all;
}

Conditions::Conditions(const Options& options, const Settings& settings, const Format& dtype, bool is_backward)
    : numbers_{{"backward", is_backward},
               {"recompute", settings.contains("recompute")},
               {"dtype", number_of_type(dtype.name)}} {
  for (const Option& option : options) {
    const std::string& value = option.value_in(settings);
    if (option.kind == Option::Kind::choice) {
      for (const std::string& choice : option.choices) numbers_[choice] = choice == value ? 1 : 0;
    } else if (option.kind == Option::Kind::type) {
      numbers_[option.name] = number_of_type(value == kSameType ? dtype.name : value);
    } else {
      numbers_[option.name] = option.kind == Option::Kind::flag ? (value == "true" ? 1 : 0) : parse_number(value);
    }
  }
}

std::optional<double> Conditions::number_of(const std::string& name) const {
  if (const auto own = numbers_.find(name); own != numbers_.end()) return own->second;
  if (const std::optional<Rounding> flag = contract.flag(name)) return flag->value_or(false) ? 1 : 0;
  return contains(type_names(), name) ? std::optional(number_of_type(name)) : std::nullopt;
}

bool Conditions::hold(const Program& condition) const {
  if (condition.empty()) return true;
  // Each case asks the same few questions, and a graph for each would take longer than a small case does.
  constexpr size_t kMostKept = 1 << 14;
  thread_local std::unordered_map<std::string, bool> answers;
  std::string question;
  for (const Instruction& one : condition) {
    const std::array numbers = {one.kind == Code::name ? number_of(one.text).value_or(kNaN) : one.number,
                                static_cast<double>(one.count), static_cast<double>(one.kind)};
    question.append(one.text).append(1, ' ').append(reinterpret_cast<const char*>(&numbers), sizeof numbers);
  }
  if (const auto found = answers.find(question); found != answers.end()) return found->second;
  if (answers.size() == kMostKept) answers.clear();

  Scope scope{{}, format("f32")};
  Names names;
  for (const auto& [name, number] : numbers_) names[name] = {literal(scope.graph, number, format("f32"))};
  for (const Instruction& one : condition) {
    if (const std::optional<double> number = one.kind == Code::name ? number_of(one.text) : std::nullopt)
      names[one.text] = {literal(scope.graph, *number, format("f32"))};
  }
  const bool holds = at("its condition", [&] { return value_of(scope, condition, names).number(); }) != 0;
  return answers[question] = holds;
}

void run(Scope& scope, const Program& program, Names& names, const Conditions& conditions, const std::string& file) {
  for (auto start = program.begin(); start != program.end();) {
    const auto last = std::ranges::find(start, program.end(), Code::assign, &Instruction::kind);
    bool holds = false;
    try {
      holds = conditions.hold(last->condition);
    } catch (const InputError& error) {
      reject("{}:{}:{}: {}", file, last->condition[0].line, last->condition[0].column, error.what());
    }
    if (holds) Machine(scope, names, &file).run({start, last + 1});
    start = last + 1;
  }
}

Argument value_of(Scope& scope, const Program& program, Names& names) {
  return Machine(scope, names, nullptr).run(program);
}

Term expand(Scope& scope, std::string_view text, Names names) {
  return value_of(scope, parsed_once(text), names).tensor();
}

}  // namespace normcheck::formula
