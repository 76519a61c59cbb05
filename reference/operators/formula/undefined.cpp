#include "reference/operators/formula/undefined.h"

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
    return std::any_of(values.run.data, values.run.data + node->size(), [](double one) { return std::isnan(one) && !is_unset(one); });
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

}  // namespace normcheck::formula
