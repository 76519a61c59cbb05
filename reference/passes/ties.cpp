#include "reference/passes/ties.h"

#include <map>

#include "reference/graph/build.h"
#include "reference/passes/rewrite.h"

namespace normcheck::formula {
namespace {

// The order whose places the target has; or null. `moves` gets the nodes on the way there.
Term order_behind(Term target, Terms& moves) {
  const auto has_inverse = [](Term node) {
    if (node->primitive != Primitive::view) return node->primitive == Primitive::same || is_call_of(node, "wrap");
    return !may_overlap(node->as<Window>()) && !repeats(node->as<Window>());
  };
  for (; has_inverse(target) && !is_float(*target->type); target = target->operands[0]) moves.push_back(target);
  return target->primitive == Primitive::order ? target : nullptr;
}

// With -1 where the target has no place of the order. A negative answer becomes one that is out of range.
Term given_places(Term answer, const Terms& moves) {
  const auto number = [&](double value) { return literal(*answer->graph, value, format("i64")); };
  answer = cast(answer, format("i64"));
  Term counted =
      applied("where", {applied("less", {answer, number(0)}), number(0x1p50), applied("add", {answer, number(1)})});
  for (const Term move : moves) {
    const Shape& before = move->operands[0]->shape;
    counted =
        move->primitive == Primitive::view ? place(counted, move->as<Window>(), before) : reshape(counted, before);
  }
  return applied("sub", {counted, number(1)});
}

}  // namespace

Terms following(const Terms& targets, const Terms& answers) {
  std::map<Term, Term> given;
  for (size_t i = 0; i < targets.size(); ++i) {
    Terms moves;
    const Term order = answers[i] == nullptr ? nullptr : order_behind(targets[i], moves);
    if (order != nullptr && !given.contains(order)) given[order] = given_places(answers[i], moves);
  }
  if (given.empty()) return targets;
  return rewritten(targets, [&](Term old, Node copy) {
    if (given.contains(old)) copy.operands.push_back(given[old]);
    return kept(std::move(copy));
  });
}

Terms turned(const Terms& targets, int turn) {
  return rewritten(targets, [=](Term old, Node copy) {
    if (old->primitive == Primitive::order) std::get<Axes>(copy.attribute).ranking.turn = turn;
    return kept(std::move(copy));
  });
}

bool has_order(const Terms& targets) {
  return std::ranges::any_of(needed_for(targets), [](Term node) { return node->primitive == Primitive::order; });
}

}  // namespace normcheck::formula
