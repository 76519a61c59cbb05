// The ways in which a kernel may differ from one line of its formula, or from all alike.
#include <ranges>

#include "harness/diagnosis/causes/habits.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

using formula::Formula, formula::Input, formula::Instruction, formula::Program;

bool calls(std::span<const Instruction> line, std::string_view functions) {
  const std::vector<std::string> names = split(functions, ' ');
  return std::ranges::any_of(
      line, [&](const Instruction& one) { return one.kind == Instruction::Kind::call && contains(names, one.text); });
}

std::vector<double> other_values(double number) {
  if (number > 0 && number <= 1e-3)
    return {0, 1e-12, 1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 0x1p-23, 0x1p-10, 0x1p-7};  // the last are the types' own
  return {0, 1, -number, 2 * number, number / 2, number * number, std::sqrt(std::abs(number))};
}

constexpr std::array kNarrowTypes = {"bf16", "f16"};
// What kernels take from a library of their own, within functions of the language.
constexpr std::array<std::pair<const char*, const char*>, 4> kStepsWithin = {
    {{"silu", "sigmoid"}, {"gelu", "erf"}, {"gelu_tanh", "tanh"}, {"softmax log_softmax logsumexp", "exp"}}};
constexpr std::string_view kLosingNothing =
    "reshape squeeze broadcast permute transpose flip slice replace concat pad gather take scatter index_put strided "
    "overwrite assume integers unset bitcast size tensor arange neg abs "
    "like dtype detach where max min maximum minimum relu < <= > >= == != & | ~";

Cause imitation(const std::string& kind, const std::string& text, Remedy remedy = {}) {
  return changed(of_kind(kind, text), &Cause::remedy, std::move(remedy));
}

// A kernel may make the roundings that its formula has, or leave them out.
void add_both_ways(Cause& cause, const formula::Mutation& mutation) {
  cause.mutations.push_back(imitating(mutation));
  cause.mutations.push_back(imitating(changed(mutation, &formula::Mutation::makes_roundings, true)));
}

// Those that are not of one line.
Causes roundings_of_all(const Formula& formula, const std::vector<int>& products) {
  constexpr size_t kMostApart = 4;  // inputs or products that are also tried alone
  Causes causes;
  const auto of_operands = [&](const std::string& how, std::string contract,
                               std::initializer_list<std::string> roundings) {
    if (products.empty()) return;
    const std::string place = products.size() == 1 ? "a product in " + formula.place_of(products[0]) : "its products";
    Cause& cause = causes.emplace_back(
        imitation("narrow_operands", fmt::format("the operands of {} are {}", place, how), {std::move(contract)}));
    const bool are_few = products.size() > 1 && products[0] > 0 && products.size() <= kMostApart;
    for (const std::string& rounding : roundings) {
      for (const int line : std::vector{0} + (are_few ? products : std::vector<int>()))
        add_both_ways(cause, {Change::operands, line, 0, 0, rounding});
    }
  };
  of_operands("taken in TF32" + where_tf32_comes_from(formula), "tf32", {"as_tf32", "cut_to_tf32"});
  for (const std::string type : kNarrowTypes) of_operands("rounded to " + type, "", {"as_" + type});
  of_operands("cut to 11 bits", "", {"cut_to_tf32", "as_tf32"});
  for (const std::string type : kNarrowTypes) {
    const std::string rounding = "as_" + type;
    add_both_ways(causes.emplace_back(imitation("narrow_step", "each result is rounded to " + type, {"eager", type})),
                  {Change::narrow, 0, 0, 0, rounding});
    Cause& whole = causes.emplace_back(
        imitation("narrow_input", fmt::format("it runs in {}: its inputs and results are rounded to that", type)));
    whole.mutations = {imitating({Change::inputs, 0, 0, 1, rounding}),
                       imitating({Change::throughout, 0, 0, 0, rounding})};
    for (const Input& input : std::span(formula.inputs).first(std::min(formula.inputs.size(), kMostApart))) {
      add_both_ways(
          causes.emplace_back(imitation("narrow_input", fmt::format("{} is rounded to {}", input.name, type))),
          {Change::inputs, 0, 0, 0, rounding, input.name});
    }
    add_both_ways(causes.emplace_back(imitation("narrow_input", "the inputs are rounded to " + type)),
                  {Change::inputs, 0, 0, 0, rounding});
  }
  return causes;
}

class Collector {
 public:
  Collector(const Formula& formula, bool is_backward) : formula_(formula), is_backward_(is_backward) {}

  void add_line(std::span<const Instruction> line) {
    const int number = line.front().line;
    const std::string place = formula_.place_of(number);
    const auto add = [&](const char* kind, const char* text, Change change, std::initializer_list<double> numbers) {
      exact.push_back(of_kind(kind, text + place));
      for (const double one : numbers)
        exact.back().mutations.push_back({.lines = formula::Mutation{change, number, 0, one}});
    };
    for (const Instruction& one : line) add_token(one, place);
    if (calls(line, "gelu gelu_tanh"))
      add("other_gelu", "the kernel has the other form of GELU, with erf or with tanh, in ", Change::other_gelu, {0});
    if (calls(line, "mean var")) {
      add("n_minus_1", "a mean divides by n - 1, not by n, in ", Change::divisor, {-1});
      add("n_plus_1", "a mean divides by one more than it should in ", Change::divisor, {1});
    }
    if (calls(line, "sum mean var softmax log_softmax logsumexp matmul @ conv conv_transpose")) {
      add("dropped_tail", "a sum leaves out its last terms in ", Change::short_sum,
          {1,   2,   4,   8,    16,   32,   64,    128,   256,   512,   1024,  -8,
           -16, -32, -64, -128, -256, -512, -1024, -2048, -4096, -8192, -16384});
      if (is_backward_) add("cut_gradient", "no gradient passes through the sums in ", Change::cut_sums, {0});
    }
    if (calls(line, kProducts)) products.push_back(number);
    add_roundings(line, place);
  }

  Causes exact;
  std::vector<int> products;  // their lines
  Causes roundings;

 private:
  void add_rounding(Cause& cause, const formula::Mutation& mutation) const {
    add_both_ways(cause, mutation);
    if (is_backward_)
      cause.mutations.push_back(imitating(changed(mutation, &formula::Mutation::spares_gradients, true)));
  }

  // Of one call, or of all that the line has.
  void add_roundings(std::span<const Instruction> line, const std::string& place) {
    std::vector<int> columns;
    for (const Instruction& one : line) {
      if (one.kind == Instruction::Kind::call && !calls({&one, 1}, kLosingNothing) &&
          !contains(formula::type_names(), one.text))
        columns.push_back(one.column);
    }
    if (columns.empty()) return;
    if (columns.size() > 1) columns.push_back(0);
    for (const std::string type : kNarrowTypes) {
      Cause& cause = roundings.emplace_back(
          imitation("narrow_step", fmt::format("a result is rounded to {} in {}", type, place), {"eager", type}));
      for (const int column : columns)
        add_rounding(cause, {Change::narrow, line.front().line, column, 0, "as_" + type});
      for (const auto& [function, step] : kStepsWithin) {
        if (calls(line, function)) add_rounding(cause, {Change::narrow, line.front().line, 0, 0, "as_" + type, step});
      }
    }
  }

  void add_token(const Instruction& token, const std::string& place) {
    const Option* option = token.kind == Instruction::Kind::name ? find_named(formula_.options, token.text) : nullptr;
    if (option != nullptr && option->kind == Option::Kind::integer) return;
    const bool is_option = option != nullptr && option->kind == Option::Kind::number;
    if (is_option || token.kind == Instruction::Kind::real ||
        (token.kind == Instruction::Kind::integer && token.number == 1)) {
      const double given = is_option ? parse_number(option->fallback) : token.number;
      for (const double other : other_values(given)) {
        if ((other == given && !is_option) || !std::isfinite(other)) continue;
        exact.push_back(of_kind("wrong_constant",
                                fmt::format("the kernel has {:.6g} for {} in {}", other, token.text, place),
                                {{.lines = formula::Mutation{Change::constant, token.line, token.column, other}}}));
        if (is_option && other != 0) exact.back().remedy.option = token.text;
      }
    } else if (token.kind == Instruction::Kind::name && is_backward_ &&
               find_named(formula_.dimensions, token.text) == nullptr) {
      exact.push_back(
          of_kind("cut_gradient",
                  fmt::format("no gradient passes through {} at column {} of {}", token.text, token.column, place),
                  {{.lines = formula::Mutation{Change::cut, token.line, token.column}}}));
    }
  }

  const Formula& formula_;
  bool is_backward_;
};

}  // namespace

Causes causes_of_lines(const Formula& formula, bool is_backward) {
  constexpr size_t kMostOfAKind = 200;  // each costs an evaluation
  constexpr size_t kLongestLine = 400;  // a longer one is a table of numbers
  Collector collector(formula, is_backward);
  for (const auto& entry : formula.programs) {
    if (formula.recorded.has_lines) break;  // its cases have lines of their own
    std::map<int, Program> lines;
    for (const Instruction& one : entry.second) lines[one.line].push_back(one);
    for (const auto& [number, line] : lines) {
      if (line.size() <= kLongestLine && collector.exact.size() < kMostOfAKind) collector.add_line(line);
    }
  }
  if (formula.recorded.has_lines && formula.mentions(kProducts)) collector.products = {0, 0};
  collector.exact.resize(std::min(collector.exact.size(), kMostOfAKind));
  size_t mutations = 0;
  std::erase_if(collector.roundings,
                [&](const Cause& one) { return (mutations += one.mutations.size()) > kMostOfAKind; });
  return collector.exact + habits_before_roundings(formula) + collector.roundings +
         roundings_of_all(formula, collector.products) + habits_after_roundings(formula, is_backward);
}

}  // namespace normcheck
