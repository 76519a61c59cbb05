#include "reference/formula/gradient.h"

#include <ranges>

#include "reference/formula/primitives/primitive.h"

namespace normcheck::formula {
namespace {

// By index: the nodes through which a gradient can reach one of the inputs.
std::vector<bool> reaching(const Terms& nodes, const Terms& inputs) {
  std::vector<bool> depends(nodes.back()->index + 1);
  for (const Term node : nodes) {
    const bool passes = node->primitive->gradient != nullptr && !is_step(node) &&
                        std::ranges::any_of(node->operands, [&](Term one) -> bool { return depends[one->index]; });
    depends[node->index] = is_float(*node->type) && (passes || contains(inputs, node));
  }
  return depends;
}

}  // namespace

bool is_reached_from(Term output, const Terms& inputs) { return reaching(needed_for({output}), inputs)[output->index]; }

Terms gradients(const std::vector<std::pair<Term, Term>>& seeds, const Terms& inputs) {
  Graph& graph = *seeds.front().first->graph;
  Terms outputs;
  for (const auto& seed : seeds) outputs.push_back(seed.first);
  const Terms forward = needed_for(outputs);
  const std::vector<bool> depends = reaching(forward, inputs);

  Terms totals(graph.nodes().size());
  const auto add = [&](Term node, Term part) {
    if (part == nullptr) return;
    part = cast(part, node->type->bytes == 1 ? format("f32") : *node->type);
    Term& total = totals[node->index];
    total = total == nullptr ? part
                             : applied("add", {total, anew(part)});  // a gradient that is written out has other paths
  };
  for (const auto& [output, gradient] : seeds) add(output, gradient);
  for (const Term node : forward | std::views::reverse) {
    const Term gradient = totals[node->index];
    graph.line = node->line;
    if (gradient == nullptr || !depends[node->index]) continue;
    if (node->own_gradient) {
      add(node->argument, node->own_gradient(gradient));
      continue;
    }
    for (size_t i = 0; i < node->operands.size() && node->primitive->gradient != nullptr; ++i) {
      if (depends[node->operands[i]->index]) add(node->operands[i], node->primitive->gradient(node, i, gradient));
    }
  }
  Terms found;
  for (const Term input : inputs) found.push_back(totals[input->index]);
  return found;
}

}  // namespace normcheck::formula
