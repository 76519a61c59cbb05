#include "reference/passes/facts.h"

#include <ranges>

#include "reference/graph/build.h"
#include "reference/graph/functions.h"
#include "support/lists.h"

namespace normcheck::formula {
namespace {

Facts facts_of_table(Term node) {
  const std::vector<double>& numbers = *node->as<Table>().numbers;
  const Grid grid = format("f32").grid();
  const auto is_held = [&](double number) { return !is_float(*node->type) || grid.round(number) == number; };
  return {std::ranges::all_of(numbers, is_held), true,
          std::ranges::all_of(numbers, [](double one) { return one >= 0; })};
}

bool gives_nonnegative(Term node, const std::vector<Facts>& facts, bool all_are) {
  if (node->primitive == Primitive::sum && node->as<Axes>().role == SumRole::variance) return true;
  if (node->primitive == Primitive::order || node->type == &boolean()) return true;
  if (node->primitive != Primitive::function) return all_are;
  const std::string_view name = node->as<Call>().function->name;
  const auto is = [&](size_t operand) { return facts[node->operands[operand]->index].is_nonnegative; };
  if (name == "mul") return all_are || node->operands[0] == node->operands[1];
  if (name == "from_lse") return is(0);
  if (name == "maximum" || name == "bit_and") return is(0) || is(1);
  if (node->as<Call>().function->has_condition) return is(1) && is(2);
  return contains(std::array{"abs", "exp", "sqrt", "rsqrt", "sigmoid", "above"}, name) ||
         (all_are &&
          contains(std::array{"add", "div", "pow", "minimum", "overlay", "stored", "tf32", "anew", "bit_or"}, name));
}

// Of what is not negative, as of a variance plus eps, which keeps a root from its pole.
double least_of(Term node, const std::vector<Facts>& facts) {
  constexpr double kRounded = 1 - 0x1p-20;
  const auto of = [&](size_t operand) {
    const double low = facts[node->operands[operand]->index].low;
    return low > 0x1p-100 ? low : 0;  // it may be flushed
  };
  if (is_call_of(node, "add")) return kRounded * (of(0) + of(1));
  if (is_call_of(node, "sqrt")) return kRounded * std::sqrt(of(0));
  const bool is_number = node->primitive == Primitive::constant && node->size() == 1 && node->type->bytes == 4;
  return is_number ? kRounded * number_in(node) : 0;
}

void find_range(Term node, std::vector<Facts>& facts) {
  Facts& own = facts[node->index];
  const auto of = [&](size_t operand) -> const Facts& { return facts[node->operands[operand]->index]; };
  if (node->primitive == Primitive::constant && node->size() == 1 && own.is_exact) {
    own.low = own.high = number_in(node);
  } else if (node->primitive == Primitive::same || node->primitive == Primitive::view) {
    std::tie(own.low, own.high) = std::tie(of(0).low, of(0).high);
  } else if (is_call_of(node, "maximum")) {
    std::tie(own.low, own.high) = std::pair(std::max(of(0).low, of(1).low), std::max(of(0).high, of(1).high));
  } else if (is_call_of(node, "minimum")) {
    std::tie(own.low, own.high) = std::pair(std::min(of(0).low, of(1).low), std::min(of(0).high, of(1).high));
  }
  if (own.is_nonnegative) own.low = std::max(own.low, least_of(node, facts));
  own.sums_exponentials = is_move(node) || is_call_of(node, "stored") || is_call_of(node, "from_lse")
                              ? of(0).sums_exponentials
                              : node->primitive == Primitive::sum && node->as<Axes>().role == SumRole::exponentials;
}

// What a kernel may do to a sum after its parts have met in memory, or to each part before.
bool is_epilogue(Term node) {
  if (node->primitive == Primitive::view) return !repeats(node->as<Window>());
  if (node->primitive != Primitive::function) return only_selects(node) && node->primitive != Primitive::maximum;
  return only_selects(node) || contains(std::array{"add", "sub", "mul", "div"}, node->as<Call>().function->name);
}

void look_ahead(const Terms& nodes, std::vector<Facts>& facts) {
  std::vector<bool> is_used(facts.size());
  for (const Term node : nodes | std::views::reverse) {
    Facts& own = facts[node->index];
    own.is_result = own.is_result || !is_used[node->index];
    if (is_16_bits(*node->type)) own.stored_in = node->type;
    for (const Term operand : node->operands) is_used[operand->index] = true;
    if (!is_epilogue(node) && node->primitive != Primitive::own_gradient) continue;
    for (const Term operand : node->operands) {
      facts[operand->index].is_result |= own.is_result;
      if (own.stored_in != nullptr) facts[operand->index].stored_in = own.stored_in;
    }
  }
}

}  // namespace

std::vector<Facts> facts_of(const Terms& nodes) {
  std::vector<Facts> facts(nodes.back()->index + 1);
  for (const Term node : nodes) {
    const auto all_are = [&](bool Facts::*fact) {
      return std::ranges::all_of(node->operands, [&](Term one) { return facts[one->index].*fact; });
    };
    const bool rounds = (is_arithmetic(node) && is_float(*node->type)) ||
                        (node->primitive == Primitive::function && node->as<Call>().function->may_lose);
    facts[node->index] = node->primitive == Primitive::input
                             ? Facts{.is_exact = true, .rows = node->size() / node->as<Source>().cols}
                         : node->primitive == Primitive::constant
                             ? facts_of_table(node)
                             : Facts{!rounds && all_are(&Facts::is_exact), all_are(&Facts::is_constant),
                                     gives_nonnegative(node, facts, all_are(&Facts::is_nonnegative))};
    find_range(node, facts);
    for (const Term one : node->operands)
      facts[node->index].rows = std::max(facts[node->index].rows, facts[one->index].rows);
  }
  look_ahead(nodes, facts);
  return facts;
}

}  // namespace normcheck::formula
