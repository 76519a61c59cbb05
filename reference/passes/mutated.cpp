#include "reference/passes/mutated.h"

#include "reference/graph/build.h"
#include "reference/passes/facts.h"
#include "reference/passes/rewrite.h"
#include "reference/passes/rules.h"
#include "support/input_error.h"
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

int64_t length_of_parts(int64_t terms, int64_t parts, int64_t step) {
  return ((terms + parts - 1) / parts + step - 1) / step * step;
}

Term in_parts(const Node& product, const Mutation::Split& split, const Format& type) {
  const auto rounded = [&](Term x, bool rounds) { return rounds ? marked("as_" + std::string(type.name), x) : x; };
  const int64_t terms = product.operands[0]->shape[2];
  const int64_t length = length_of_parts(terms, split.parts, split.step);
  Term total = nullptr;
  for (int64_t first = 0; first < terms; first += length) {
    const auto stretch = [&](Term x, size_t axis) {
      return cast(view(x, slice_of(x->shape, axis, first, first + length, 1)), format("f32"));
    };
    const Term part =
        rounded(matmul(stretch(product.operands[0], 2), stretch(product.operands[1], 1)), split.rounds_parts);
    total = total == nullptr ? part : applied("add", {rounded(total, split.rounds_totals), part});
  }
  return cast(total, *product.type);
}

// Each trial takes time, so it is refused where it changes nothing, or gives the stretches of a shorter step.
Terms with_products_split(const Terms& targets, const Mutation::Split& split) {
  const std::vector<Facts> facts = facts_of(needed_for(targets));
  bool is_new = false;
  Terms results = rewritten(targets, [&](Term old, Node copy) {
    const Format* type = facts[old->index].stored_in;
    if (old->primitive != Primitive::product || type == nullptr || !is_float(*old->type)) return kept(std::move(copy));
    const int64_t terms = old->operands[0]->shape[2];
    const int64_t length = length_of_parts(terms, split.parts, split.step);
    is_new = is_new || (length < terms &&
                        (split.step == 1 || length != length_of_parts(terms, split.parts, split.step > 32 ? 32 : 1)));
    return in_parts(copy, split, *type);
  });
  if (!is_new) reject("it has no product to split so");
  return results;
}

Term with_other_tanh(Node tanh, const Mutation& mutation) {
  const auto scaled = [&](Term x) { return applied("mul", {x, literal(*x->graph, mutation.number, format("f32"))}); };
  if (Term& a = tanh.operands[0]; mutation.kind == Mutation::Kind::tanh_of)
    a = applied("add", {a, scaled(mutation.column == 3 ? applied("mul", {a, applied("mul", {a, a})}) : a)});
  const Term result = kept(std::move(tanh));
  if (mutation.kind == Mutation::Kind::tanh_of) return result;
  return mutation.rounding.empty() ? scaled(result) : mutation.narrowed(result);
}

// A count that a sum is divided by is left as it is.
Terms with_narrow_sums(const Terms& targets, const Mutation& mutation) {
  Terms divisors;
  for (const Term node : needed_for(targets)) {
    if (is_call_of(node, "div")) divisors.push_back(node->operands[1]);
  }
  return rewritten(targets, [&](Term old, Node copy) {
    if (old->primitive != Primitive::sum || contains(divisors, old) ||
        (old->as<Axes>().first == 0) != (mutation.kind == Mutation::Kind::narrow_columns))
      return kept(std::move(copy));
    if (mutation.order.block > 0) {
      std::get<Axes>(copy.attribute).order = mutation.order;
      return kept(std::move(copy));
    }
    // Each addition may lose half a step of a sum that is at most that of the magnitudes.
    const double terms = static_cast<double>(old->operands[0]->size()) / static_cast<double>(old->size());
    const Term share = literal(*old->graph, std::min(terms * mutation.order.type->grid().epsilon, 1.0), format("f32"));
    Node sizes = copy;
    sizes.operands[0] = applied("abs", {copy.operands[0]});
    return applied("add", {kept(std::move(copy)), applied("slack", {applied("mul", {kept(std::move(sizes)), share})})});
  });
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

Terms mutated(Scope& scope, const Terms& targets, bool is_whole) {
  using enum Mutation::Kind;
  const Mutation& mutation = scope.mutation;
  if (mutation.kind == rules || (mutation.kind == rules_by_hand && is_whole)) return with_rules(scope, targets);
  if (mutation.kind == narrow_rows || (mutation.kind == narrow_columns && is_whole))
    return with_narrow_sums(targets, mutation);
  if (mutation.kind == split) return is_whole ? with_products_split(targets, mutation.split) : targets;
  if (mutation.kind == tanh || mutation.kind == tanh_of) {
    return rewritten(targets, [&](Term old, Node copy) {
      return is_call_of(old, "tanh") ? with_other_tanh(std::move(copy), mutation) : kept(std::move(copy));
    });
  }
  if (!contains(std::array{short_sum, divisor, operands, cut_sums}, mutation.kind)) return targets;
  return rewritten(targets, [&](Term old, Node copy) {
    return mutation.is(mutation.kind, old->line) ? mutated_node(std::move(copy), mutation) : kept(std::move(copy));
  });
}

bool mutates_gradients(const Mutation& mutation) {
  using enum Mutation::Kind;
  return contains(std::array{short_sum, operands, split, rules_by_hand, narrow_columns}, mutation.kind);
}

}  // namespace normcheck::formula
