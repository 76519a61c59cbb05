#include <fmt/ranges.h>

#include <map>

#include "reference/graph/build.h"
#include "reference/graph/functions.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

int category_of(const Format& type) { return &type == &boolean() ? 0 : is_float(type) ? 2 : 1; }

const Format& wider(const Format& a, const Format& b) {
  if (&a == &b) return a;
  if (category_of(a) != category_of(b)) return category_of(a) > category_of(b) ? a : b;
  if (!is_float(a) && a.bytes != b.bytes) return a.bytes > b.bytes ? a : b;
  return format(is_float(a) ? "f32" : "i64");
}

Shape joint_shape(const Terms& terms) {
  Shape shape;
  for (const Term term : terms) {
    shape.insert(shape.begin(), std::max<int64_t>(term->rank() - std::ssize(shape), 0), 1);
    for (auto mine = shape.rbegin(); const int64_t size : Shape(term->shape.rbegin(), term->shape.rend())) {
      if (size != 1 && *mine != 1 && *mine != size)
        reject("the shapes {} and {} do not broadcast", fmt::join(terms.front()->shape, "x"),
               fmt::join(term->shape, "x"));
      if (size != 1) *mine = size;
      ++mine;
    }
  }
  return shape;
}

Term folded(const Function& function, const Terms& operands, const Format& type) {
  Arguments arguments{{}, 1, nullptr};
  for (size_t i = 0; i < arguments.values.size(); ++i)
    arguments.values[i] = operands[std::min(i, operands.size() - 1)]->as<Table>().numbers->data();
  double result = 0;
  function.value(arguments, &result);
  return literal(*operands[0]->graph, result, type);
}

Term call_of(std::string_view function, Term x, const Format& type, const Format* grid) {
  const std::span<const Function> table = functions();
  return x->graph->add(
      {Primitive::function, {x}, x->shape, &type, Call{&require_named(table, "function", function), grid}});
}

bool wraps(const Format& type) { return !is_float(type) && type.bytes < 8 && &type != &boolean(); }

}  // namespace

// Tensors with dimensions come first, then those without, then plain numbers. A later kind counts only where it is of
// a higher category.
const Format& promoted(const Terms& terms) {
  std::map<int, const Format*> by_kind;
  for (const Term term : terms) {
    const Format*& type = by_kind[is_literal(term) ? 2 : term->shape.empty() ? 1 : 0];
    type = type == nullptr ? term->type : &wider(*type, *term->type);
  }
  const Format* result = by_kind.begin()->second;
  for (const auto& [kind, type] : by_kind) result = category_of(*type) > category_of(*result) ? type : result;
  return is_float(*result) && result->bytes == 1 ? format("f32") : *result;
}

Term applied(std::string_view name, Terms operands) {
  using Kind = Function::Kind;
  const std::span<const Function> table = functions();
  const Function& function = require_named(table, "function", name);
  if (operands.size() != function.arity)
    reject("{} takes {}", name, counted(static_cast<int64_t>(function.arity), "argument"));
  const size_t first = function.first_value();
  const Format* common = &promoted({operands.begin() + static_cast<ptrdiff_t>(first), operands.end()});
  if (function.kind == Kind::real && !is_float(*common)) common = &format("f32");
  if (function.kind == Kind::arithmetic && common == &boolean()) common = &format("i64");
  if (function.is_on_bits && is_float(*common)) reject("{} takes integers; bitcast gives the bits of a float", name);
  const Format& type = function.kind == Kind::test ? boolean() : *common;
  if (std::ranges::all_of(operands, is_literal)) return folded(function, operands, type);

  Node node{Primitive::function, {}, joint_shape(operands), &type, Call{&function, nullptr}};
  // PyTorch keeps a factor that is a plain number in f32.
  const bool keeps_numbers = (name == "mul" || name == "div") && is_float(*common);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Format& as = i < first ? boolean() : keeps_numbers && is_literal(operands[i]) ? format("f32") : *common;
    node.operands.push_back(broadcast(cast(operands[i], as), node.shape));
  }
  const Term result = operands[0]->graph->add(std::move(node));
  const bool may_wrap = function.kind == Kind::arithmetic || name == "neg" || name == "abs" || name == "shift_left";
  return may_wrap && wraps(type) ? marked("wrap", result, &type) : result;
}

Term marked(std::string_view function, Term x, const Format* grid, const Format* type) {
  return is_literal(x) ? x : call_of(function, x, type == nullptr ? *x->type : *type, grid);
}

Term cast(Term x, const Format& type) {
  Graph& graph = *x->graph;
  if (is_literal(x)) {
    const double number = number_in(x);
    if (&type == &boolean()) return constant(graph, {number != 0 ? 1.0 : 0.0}, type, {});
    if (!is_float(type) || type.grid().round(number) == number)
      return constant(graph, {is_float(type) ? number : std::trunc(number)}, type, {});
    x = constant(graph, {number}, format("f32"), {});
  }
  if (x->type == &type) return x;
  if (&type == &boolean()) {
    const Term zero = literal(graph, 0, format("i64"));
    return applied("not", {applied("both", {applied("at_most", {x, zero}), applied("at_most", {zero, x})})});
  }
  if (!is_float(type) ? is_float(*x->type) : type.bytes == 1) return call_of("encode", x, type, &type);
  if (wraps(type) && x->type != &boolean()) return call_of("wrap", x, type, &type);
  return graph.add({Primitive::same, {x}, x->shape, &type});
}

Term rounded(Term x, const Format& type) {
  return is_16_bits(type) ? call_of("encode", cast(x, format("f32")), type, &type) : cast(x, type);
}

Term detach(Term x) { return marked("detach", x); }

}  // namespace normcheck::formula
