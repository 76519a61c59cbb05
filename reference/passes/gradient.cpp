#include "reference/passes/gradient.h"

#include <map>
#include <ranges>

#include "reference/graph/build.h"
#include "reference/graph/functions.h"
#include "support/lists.h"

namespace normcheck::formula {
namespace {

bool passes_gradient(Term node, size_t operand) {
  if (node->primitive == Primitive::function) return !node->as<Call>().function->gradients[operand].empty();
  if (node->primitive == Primitive::own_gradient) return operand == 1;
  return node->primitive != Primitive::winner;
}

// By index: the nodes through which a gradient can reach one of the inputs.
std::vector<bool> reaching(const Terms& nodes, const Terms& inputs) {
  std::vector<bool> depends(nodes.back()->index + 1);
  for (const Term node : nodes) {
    bool passes = contains(inputs, node);
    for (size_t i = 0; i < node->operands.size(); ++i)
      passes = passes || (passes_gradient(node, i) && depends[node->operands[i]->index]);
    depends[node->index] = is_float(*node->type) && passes;
  }
  return depends;
}

// Where an imitation rounds a result, that is all that a backward pass has of it.
Term as_saved(Term node) {
  const std::deque<Node>& nodes = node->graph->nodes();
  const Term next = node->index + 1 < nodes.size() ? &nodes[node->index + 1] : node;
  const bool is_rounded =
      next->primitive == Primitive::function && next->as<Call>().function->is_imitation && next->operands[0] == node;
  return is_rounded ? next : node;
}

// What the gradient of one node adds to those of its operands.
struct Backward {
  Term to(size_t operand) {
    using enum Primitive;
    const Term x = node->operands[operand];
    switch (node->primitive) {
      case same: return reshape(g, x->shape);
      case view: return of_view();
      case place: return formula::view(g, node->as<Window>());
      case concat: return of_concat(operand);
      case patch: return of_patch(operand);
      case scatter:
      case put: return formula::gather(g, node->operands[1], static_cast<int64_t>(node->as<Axes>().first));
      case ranked:
      case gather: return scope.graph.add({scatter, {g, node->operands[1]}, x->shape, g->type, node->attribute});
      case function: return of_function(operand);
      case sum: return of_sum();
      case maximum: return along_lines("g * winner(x, 1)");
      case cumsum: return along_lines("flip(cumsum(flip(g, 1), 1), 1)");
      case cumprod: return along_lines("flip(cumsum(flip(g * y, 1), 1), 1) / x");
      case product: return of_product(operand);
      case own_gradient: return by_rule();
      default: return nullptr;
    }
  }

  [[nodiscard]] Term of_view() const {
    const auto [part, window] = part_of_view();
    return place(part, window, node->operands[0]->shape);
  }

  [[nodiscard]] std::pair<Term, Window> part_of_view() const {
    Window window = node->as<Window>();
    Shape repeated;
    for (size_t i = 0; i < window.shape.size(); ++i) {
      if (window.steps[i] != 0 || window.shape[i] == 1) continue;
      repeated.push_back(static_cast<int64_t>(i));
      window.shape[i] = 1;
    }
    return {repeated.empty() ? g : sum(g, repeated), window};
  }

  [[nodiscard]] Term of_patch(size_t operand) const {
    const std::vector<Window>& windows = *node->as<Patches>().windows;
    if (operand > 0) return view(g, windows[operand - 1]);
    Terms zeros;
    for (const Term part : std::span(node->operands).subspan(1)) zeros.push_back(filled_like(part, 0));
    return patched(g, zeros, windows);
  }

  [[nodiscard]] Term of_concat(size_t operand) const {
    const size_t axis = node->as<Axes>().first;
    int64_t start = 0;
    for (size_t i = 0; i < operand; ++i) start += node->operands[i]->shape[axis];
    return view(g, slice_of(node->shape, axis, start, start + node->operands[operand]->shape[axis], 1));
  }

  Term of_function(size_t operand) {
    Names names = {{"g", {g}}, {"y", {as_saved(node)}}};
    for (size_t i = 0; i < node->operands.size(); ++i) names[std::string(1, "abc"[i])] = {node->operands[i]};
    return expand(scope, node->as<Call>().function->gradients[operand], names);
  }

  Term of_sum() {
    const double divisor = node->as<Axes>().divisor;
    const bool is_scaled = divisor != 0 && divisor != 1;
    return broadcast(is_scaled ? applied("mul", {g, literal(scope.graph, 1 / divisor, format("f32"))}) : g,
                     node->operands[0]->shape);
  }

  // The rule takes x, y and g as outer x length x inner.
  Term along_lines(std::string_view rule) {
    const Term x = node->operands[0];
    const Lines lines = lines_in(x->shape, node->as<Axes>());
    const auto in_lines = [&](Term term) { return Argument{reshape(term, {lines.outer, -1, lines.inner})}; };
    return reshape(expand(scope, rule, {{"x", in_lines(x)}, {"y", in_lines(node)}, {"g", in_lines(g)}}), x->shape);
  }

  Term of_product(size_t operand) {
    const Term other = transpose(node->operands[1 - operand], -1, -2);
    if (operand == 1) return matmul(other, g);
    Term source = node->operands[0];
    while (only_selects(source) && source->operands.size() == 1) source = source->operands[0];
    if (source->primitive != Primitive::own_gradient) return matmul(g, other);
    // After a softmax, flash attention takes the sum in that one's gradient from this product's stored result.
    return expand(scope, "f32(g @ b) + doubt(sum(f32(g) * f32(y)))", {{"g", {g}}, {"b", {other}}, {"y", {node}}});
  }

  Term by_rule() {
    Argument axes;
    for (const int64_t axis : node->as<Rule>().axes)
      axes.items.push_back({literal(scope.graph, static_cast<double>(axis), format("i64"))});
    const Term dx =
        expand(scope, node->as<Rule>().text,
               {{"x", {node->operands[1]}}, {"y", {scope.mutation.as_stored(node)}}, {"g", {g}}, {"axis", axes}});
    const bool has_slack = dx != g && is_call_of(dx, "add") && is_call_of(dx->operands[1], "slack");
    return has_slack && !scope.max_differentiated ? dx->operands[0] : dx;
  }

  Scope& scope;
  Term node;
  Term g;
};

std::vector<int> count_views(const Terms& nodes, size_t count) {
  std::vector<int> views(count);
  for (const Term node : nodes) {
    if (node->primitive == Primitive::view) ++views[node->operands[0]->index];
  }
  return views;
}

}  // namespace

bool is_reached_from(Term output, const Terms& inputs) { return reaching(needed_for({output}), inputs)[output->index]; }

Terms gradients(Scope& scope, const std::vector<std::pair<Term, Term>>& seeds, const Terms& inputs) {
  Terms outputs;
  for (const auto& seed : seeds) outputs.push_back(seed.first);
  const Terms forward = needed_for(outputs);
  const std::vector<bool> depends = reaching(forward, inputs);

  Terms totals(scope.graph.nodes().size());
  const auto add = [&](Term node, Term part) {
    if (part == nullptr) return;
    part = cast(part, node->type->bytes == 1 ? format("f32") : *node->type);
    Term& total = totals[node->index];
    // A gradient that is written out has other paths.
    total = total == nullptr ? part : applied("add", {total, marked("anew", part)});
  };
  for (const auto& [output, gradient] : seeds) add(output, gradient);
  // A loop takes a view for each step, and a whole tensor for the gradient of each would be too much.
  constexpr int kFewViews = 16;
  const std::vector<int> views = count_views(forward, totals.size());
  std::map<Term, std::pair<Terms, std::vector<Window>>> of_views;
  for (const Term node : forward | std::views::reverse) {
    if (const auto parts = of_views.extract(node))
      add(node, patched(broadcast(constant(scope.graph, {0}, *parts.mapped().first[0]->type, {}), node->shape),
                        parts.mapped().first, parts.mapped().second, true));
    Backward backward{scope, node, totals[node->index]};
    scope.graph.line = node->line;
    if (backward.g == nullptr || !depends[node->index]) continue;
    if (node->primitive == Primitive::view && views[node->operands[0]->index] > kFewViews) {
      auto& [parts, windows] = of_views[node->operands[0]];
      std::tie(parts.emplace_back(), windows.emplace_back()) = backward.part_of_view();
      continue;
    }
    for (size_t i = 0; i < node->operands.size(); ++i) {
      if (passes_gradient(node, i) && depends[node->operands[i]->index]) add(node->operands[i], backward.to(i));
    }
  }
  Terms found;
  for (const Term input : inputs) found.push_back(totals[input->index]);
  return found;
}

}  // namespace normcheck::formula
