#include "reference/passes/work.h"

#include <ranges>

#include "reference/passes/facts.h"
#include "reference/passes/rewrite.h"
#include "reference/passes/roundings.h"

namespace normcheck::formula {
namespace {

// Errors that a product sums, or that are summed after one, are the likeliest to need the simulation.
std::vector<bool> likely_simulated(const Terms& nodes, const std::vector<Facts>& facts) {
  std::vector<bool> follows_product(facts.size());
  std::vector<bool> chosen(facts.size());
  for (const Term node : nodes) {
    const auto any_is = [&](auto is) { return std::ranges::any_of(node->operands, is); };
    const bool follows = any_is([&](Term one) -> bool { return follows_product[one->index]; });
    const bool is_product = node->primitive == Primitive::product;
    follows_product[node->index] = follows || is_product;
    chosen[node->index] = is_product ? any_is([&](Term one) { return !facts[one->index].is_exact; })
                                     : node->primitive == Primitive::sum && follows;
  }
  for (const Term node : nodes | std::views::reverse) {
    for (const Term operand : node->operands) chosen[operand->index] = chosen[operand->index] || chosen[node->index];
  }
  return chosen;
}

// For each element of the node.
double operations_of(Term node) {
  constexpr double kPerTerm = 0.125;
  if (node->primitive == Primitive::product) return 1 + kPerTerm * static_cast<double>(node->operands[0]->shape[2]);
  if (node->primitive == Primitive::concat) return static_cast<double>(2 * node->operands.size() - 1);
  if (node->primitive == Primitive::order)
    return 10 * static_cast<double>(node->operands[0]->size()) / static_cast<double>(node->size());
  if (is_call_of(node, "stored")) return node->operands[0]->primitive == Primitive::same ? 1 : 0;
  return node->primitive == Primitive::same ? 0 : 1;
}

}  // namespace

double work_for(const Terms& targets, const Format& dtype) {
  constexpr double kSlowdown = 16;
  const Terms plain = rewritten(
      targets, [](Term old, Node copy) { return steers_gradients(old) ? copy.operands[0] : kept(std::move(copy)); });
  const Terms nodes = needed_for(with_roundings(plain, {}, {}, dtype));
  const std::vector<Facts> facts = facts_of(nodes);
  const std::vector<bool> is_simulated = likely_simulated(nodes, facts);
  double work = 0;
  for (const Term node : nodes) {
    const bool is_exact = facts[node->index].is_exact;
    if (is_exact && is_call_of(node, "anew")) continue;
    work += static_cast<double>(node->size()) * operations_of(node) *
            (is_simulated[node->index] && !is_exact ? kSlowdown : 1);
  }
  return work;
}

}  // namespace normcheck::formula
