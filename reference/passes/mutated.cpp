#include "reference/passes/mutated.h"

#include "reference/graph/build.h"
#include "reference/passes/rewrite.h"
#include "support/lists.h"

namespace normcheck::formula {
namespace {

// With zeros for the terms that a short sum leaves out along this axis.
Term shortened(Term x, size_t axis, int64_t step) {
  const int64_t length = x->shape[axis];
  const int64_t taken = step < 0 ? std::min(-step, length) : step == 1 ? length - 1 : length / step * step;
  if (taken == 0) return filled_like(x, 0);
  const Window window = slice_of(x->shape, axis, 0, taken, 1);
  return place(view(x, window), window, x->shape);
}

Term mutated_node(Node node, const Mutation& mutation) {
  using Kind = Mutation::Kind;
  using enum Primitive;
  Axes* axes = node.primitive == sum ? &std::get<Axes>(node.attribute) : nullptr;
  if (mutation.kind == Kind::short_sum && (axes != nullptr || node.primitive == product)) {
    const size_t axis = axes == nullptr ? 2 : axes->first + axes->count - 1;
    node.operands[0] = shortened(node.operands[0], axis, static_cast<int64_t>(mutation.number));
  }
  if (mutation.kind == Kind::divisor && axes != nullptr && axes->divisor != 0)
    axes->divisor = std::max(axes->divisor + mutation.number, 1.0);
  if (mutation.kind == Kind::operands && node.primitive == product) {
    for (Term& operand : node.operands) operand = mutation.narrowed(operand);
  }
  if (mutation.kind == Kind::cut_sums && node.primitive == own_gradient) return node.operands[0];
  const bool is_cut = mutation.kind == Kind::cut_sums && (node.primitive == sum || node.primitive == maximum);
  return is_cut ? detach(kept(std::move(node))) : kept(std::move(node));
}

}  // namespace

Terms mutated(const Terms& targets, const Mutation& mutation) {
  using enum Mutation::Kind;
  if (!contains(std::array{short_sum, divisor, operands, cut_sums}, mutation.kind)) return targets;
  return rewritten(targets, [&](Term old, Node copy) {
    return mutation.is(mutation.kind, old->line) ? mutated_node(std::move(copy), mutation) : kept(std::move(copy));
  });
}

bool mutates_gradients(const Mutation& mutation) {
  return mutation.kind == Mutation::Kind::short_sum || mutation.kind == Mutation::Kind::operands;
}

}  // namespace normcheck::formula
