#include "reference/operators/formula/undefined.h"

#include <ranges>

#include "reference/execute/worker.h"
#include "reference/graph/functions.h"
#include "support/input_error.h"

namespace normcheck::formula {

std::optional<UndefinedStep> undefined_step(const Formula& formula, const Setup& setup, Inputs& inputs) {
  const Instance instance(formula, setup);
  const Terms targets = instance.targets();
  const auto may_make_nan = [](Term node) {
    return std::ranges::any_of(std::array{"log", "sqrt", "rsqrt", "pow", "div"},
                               [&](const char* name) { return is_call_of(node, name); });
  };
  if (std::ranges::none_of(needed_for(targets), may_make_nan)) return std::nullopt;
  const Plan plan(targets, Stage::screen, setup.contract);
  Worker worker(plan, inputs);
  const auto has_nan = [&](Term node) {
    const Block values = worker.buffers.dense(worker.evaluate(node, Box::whole(node->shape)).values());
    return std::any_of(values.run.data, values.run.data + node->size(),
                       [](double one) { return std::isnan(one) && !is_unset(one); });
  };
  const auto with_nan = [&](const Terms& nodes) -> Term {
    const auto found = std::ranges::find_if(nodes, has_nan);
    return found == nodes.end() ? nullptr : *found;
  };
  Term origin = with_nan(targets);
  if (origin == nullptr) return std::nullopt;
  while (const Term earlier = with_nan(origin->operands)) origin = earlier;
  if (!may_make_nan(origin)) return std::nullopt;

  const std::string_view function = origin->as<Call>().function->name;
  UndefinedStep step{origin->index, fmt::format("{} in {}",
                                                function == "div"   ? "a quotient"
                                                : function == "pow" ? "a power"
                                                                    : function,
                                                setup.lines != nullptr ? "the code" : formula.place_of(origin->line))};
  for (const Term node : needed_for({origin})) {
    if (node->primitive == Primitive::input) add_once(step.inputs, node->as<Source>().name);
  }
  return step;
}

std::vector<std::string> logits_of(const Formula& formula, const Setup& setup) {
  const Instance instance(formula, setup);
  const Terms nodes = needed_for(instance.targets());
  std::vector<bool> is_exponent(nodes.empty() ? 0 : nodes.back()->index + 1);
  std::vector<std::string> names;
  for (const Term node : nodes | std::views::reverse) {
    const auto calls = [&](const char* name) { return is_call_of(node, name); };
    if (calls("exp") || calls("sigmoid")) is_exponent[node->operands[0]->index] = true;
    if (!is_exponent[node->index]) continue;
    if (node->primitive == Primitive::input) add_once(names, node->as<Source>().name);
    const bool is_scaled = calls("mul") && std::ranges::any_of(node->operands, [](Term one) {
                             return one->operands.empty() && one->primitive != Primitive::input;
                           });
    const bool hands_on = only_selects(node) || is_scaled ||
                          std::ranges::any_of(std::array{"add", "sub", "abs", "encode", "stored"}, calls);
    for (const Term operand : node->operands) {
      if (hands_on || (calls("div") && operand == node->operands[0])) is_exponent[operand->index] = true;
    }
  }
  return names;
}

}  // namespace normcheck::formula
