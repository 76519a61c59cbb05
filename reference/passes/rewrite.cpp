#include "reference/passes/rewrite.h"

#include <map>

#include "reference/graph/build.h"

namespace normcheck::formula {

Terms rewritten(const Terms& targets, const Rewrite& rewrite) {
  Graph& graph = *targets.front()->graph;
  Terms news(graph.nodes().size());
  const auto renew = [&](Terms& terms) {
    for (Term& term : terms) term = news[term->index];
  };
  for (const Term old : needed_for(targets)) {
    Node copy = *old;
    renew(copy.operands);
    graph.line = old->line;
    news[old->index] = rewrite(old, std::move(copy));
  }
  Terms results = targets;
  renew(results);
  return results;
}

Terms merged(const Terms& targets) {
  // Constants are told apart by a first number, and views by their places, so that few are compared.
  std::map<std::tuple<Terms, uint64_t, Shape>, Terms> seen;
  return rewritten(targets, [&](Term old, Node copy) {
    if (steers_gradients(old)) return copy.operands[0];
    const double number = copy.primitive == Primitive::constant ? number_in(old) : 0;
    const Shape place = copy.primitive == Primitive::view ? copy.shape + copy.as<Window>().origin : copy.shape;
    Terms& alike = seen[{copy.operands, std::bit_cast<uint64_t>(number), place}];
    const auto twin = std::ranges::find_if(alike, [&](Term one) {
      return std::tie(one->primitive, one->shape, one->type, one->attribute) ==
             std::tie(copy.primitive, copy.shape, copy.type, copy.attribute);
    });
    return twin != alike.end() ? *twin : alike.emplace_back(kept(std::move(copy)));
  });
}

}  // namespace normcheck::formula
