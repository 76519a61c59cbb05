#include "reference/passes/cancellation.h"

#include <numbers>

#include "reference/graph/build.h"
#include "reference/passes/rewrite.h"

namespace normcheck::formula {
namespace {

// Each sum is moved by so many times the share. Small steps would make any steep function seem to cancel, such as a
// norm of rows that are nearly constant. This far out it has levelled off.
constexpr double kOvershoot = 256;
// The last sums on each path: what has cancelled in one may go into another. More would grow along a recurrence.
constexpr int kDepth = 2;

bool adds_terms(Term node) {
  using enum Primitive;
  return is_float(*node->type) && contains(std::array{sum, cumsum, product, scatter}, node->primitive);
}

Term sum_of_magnitudes(Term node) {
  Node copy = *node;
  const bool is_product = node->primitive == Primitive::product;
  copy.operands.resize(is_product || node->primitive == Primitive::scatter ? 2 : 1);
  for (Term& operand : std::span(copy.operands).first(is_product ? 2 : 1)) operand = applied("abs", {operand});
  if (Axes* axes = std::get_if<Axes>(&copy.attribute)) axes->role = SumRole::plain;
  return kept(std::move(copy));
}

Term times(Term x, double factor) {
  return applied("mul", {cast(x, format("f32")), literal(*x->graph, factor, format("f32"))});
}

// No two move by the same share, or the moves might cancel too.
Terms with_sums_moved(const Terms& targets, double share) {
  Terms results;
  Terms before;  // for each node, with one sum less on each path moved
  double count = 0;
  for (int depth = 0; depth < kDepth; ++depth) {
    Terms moved(targets.front()->graph->nodes().size());
    results = rewritten(targets, [&](Term old, Node copy) {
      for (size_t i = 0; i < old->operands.size() && adds_terms(old); ++i)
        copy.operands[i] = depth == 0 ? old->operands[i] : before[old->operands[i]->index];
      Term& result = moved[old->index] = copy.operands == old->operands ? old : kept(std::move(copy));
      if (!adds_terms(old)) return result;
      const double weight = 1 + std::fmod(count++ * std::numbers::phi, 1.0);
      return result = cast(applied("add", {result, times(sum_of_magnitudes(old), weight * share)}), *old->type);
    });
    before = std::move(moved);
  }
  return results;
}

}  // namespace

Terms sizes_of_terms(const Terms& targets, double share) {
  Terms sizes = with_sums_moved(targets, kOvershoot * share);
  for (size_t i = 0; i < targets.size(); ++i) {
    const Term exact = cast(targets[i], format("f32"));
    const Term size = times(applied("abs", {applied("sub", {sizes[i], exact})}), 1 / (kOvershoot * share));
    const Term cancels = applied("at_most", {applied("abs", {exact}), times(size, share)});
    sizes[i] = applied("where", {cancels, size, literal(*size->graph, -1, format("f32"))});
  }
  return sizes;
}

}  // namespace normcheck::formula
