#include "reference/formula/causes.h"

#include <ranges>

#include "support/input_error.h"

namespace normcheck::formula {
namespace {

using Change = Variation::Kind;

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

class Collector {
 public:
  Collector(const Formula& formula, bool is_backward) : formula_(formula), is_backward_(is_backward) {}

  void add_line(std::span<const Instruction> line) {
    const int number = line.front().line;
    const std::string place = formula_.place_of(number);
    const auto varied = [&](Change kind, std::initializer_list<double> numbers) {
      std::vector<Variation> all;
      for (const double one : numbers) all.push_back({kind, number, 0, one});
      return all;
    };
    for (const Instruction& one : line) add_token(one, place);
    if (calls(line, "gelu gelu_tanh"))
      exact.push_back({"the kernel has the other form of GELU, with erf or with tanh, in " + place,
                       varied(Change::other_gelu, {0})});
    if (calls(line, "mean var")) {
      exact.push_back({"a mean divides by n - 1, not by n, in " + place, varied(Change::divisor, {-1})});
      exact.push_back({"a mean divides by one more than it should in " + place, varied(Change::divisor, {1})});
    }
    if (calls(line, "sum mean var softmax log_softmax logsumexp matmul @ conv conv_transpose")) {
      exact.push_back({"a sum leaves out its last terms in " + place,
                       varied(Change::short_sum, {1,   2,   4,    8,    16,   32,    64,    128,   256,   512,   1024,
                                                  -32, -64, -128, -256, -512, -1024, -2048, -4096, -8192, -16384})});
      if (is_backward_)
        exact.push_back({"no gradient passes through the sums in " + place, varied(Change::cut_sums, {0})});
    }
    if (calls(line, "matmul @ conv conv_transpose"))
      loose.push_back({"a product is taken in TF32 in " + place + "; the contract tf32 allows that",
                       varied(Change::tf32, {0}), true});
    for (const char* type : {"f16", "bf16"})
      narrow[type].push_back({fmt::format("a result is rounded to {} in {}", type, place),
                              {{Change::narrow, number, 0, 0, &format(type)}},
                              true});
  }

  std::vector<Cause> exact;
  std::vector<Cause> loose;
  std::map<std::string, std::vector<Cause>> narrow;

 private:
  void add_token(const Instruction& token, const std::string& place) {
    const Option* option = token.kind == Instruction::Kind::name ? find_named(formula_.options, token.text) : nullptr;
    if (option != nullptr && option->kind == Option::Kind::integer) return;
    const bool is_option = option != nullptr && option->kind == Option::Kind::number;
    if (is_option || token.kind == Instruction::Kind::real ||
        (token.kind == Instruction::Kind::integer && token.number == 1)) {
      const double given = is_option ? parse_number(option->fallback) : token.number;
      for (const double other : other_values(given)) {
        if ((other == given && !is_option) || !std::isfinite(other)) continue;
        exact.push_back({fmt::format("the kernel has {:.6g} for {} in {}", other, token.text, place),
                         {{Change::constant, token.line, token.column, other}}});
      }
    } else if (token.kind == Instruction::Kind::name && is_backward_ &&
               find_named(formula_.dimensions, token.text) == nullptr) {
      exact.push_back({fmt::format("no gradient passes through {} at column {} of {}", token.text, token.column, place),
                       {{Change::cut, token.line, token.column}}});
    }
  }

  const Formula& formula_;
  bool is_backward_;
};

}  // namespace

std::string name_of(const Variation& variation) {
  switch (variation.kind) {
    case Change::none: return "";
    case Change::narrow: return "narrow_step";
    case Change::tf32: return "tf32";
    case Change::short_sum: return "dropped_tail";
    case Change::divisor: return variation.number < 0 ? "n_minus_1" : "n_plus_1";
    case Change::other_gelu: return "other_gelu";
    case Change::cut_sums:
    case Change::cut: return "cut_gradient";
    case Change::constant: return "wrong_constant";
  }
  return "";
}

std::vector<Cause> possible_causes(const Formula& formula, bool is_backward) {
  constexpr size_t kMostOfAKind = 200;  // each costs an evaluation
  constexpr size_t kLongestLine = 400;  // a longer one is a table of numbers
  Collector collector(formula, is_backward);
  for (const auto& entry : formula.programs) {
    std::map<int, Program> lines;
    for (const Instruction& one : entry.second) lines[one.line].push_back(one);
    for (const auto& [number, line] : lines) {
      if (line.size() <= kLongestLine && collector.loose.size() + collector.narrow["f16"].size() < kMostOfAKind)
        collector.add_line(line);
    }
  }
  collector.exact.resize(std::min(collector.exact.size(), kMostOfAKind));
  return collector.exact + collector.loose + collector.narrow["f16"] + collector.narrow["bf16"];
}

}  // namespace normcheck::formula
