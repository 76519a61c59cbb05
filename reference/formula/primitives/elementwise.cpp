#include <fmt/ranges.h>

#include "reference/formula/language/interpreter.h"
#include "reference/formula/primitives/functions.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

using Kind = Function::Kind;

Arguments arguments_of(const Evaluation& step) {
  Arguments arguments{{}, step.size, step.node.type};
  for (size_t i = 0; i < arguments.values.size(); ++i)
    arguments.values[i] = step.operand(std::min(i, step.operands.size() - 1)).value.data();
  return arguments;
}

// How far a result moves as the operands that have errors move within them.
struct Movement {
  std::vector<size_t> operands;
  Array worst;
  std::vector<Array> rises;  // for each, from its value to the upper end; only where there are samples
};

std::array<Array, 2> ends_of(const Value& x, bool is_nonnegative) {
  return {tabulated(x.size(), [least = is_nonnegative ? 0 : -kInfinity, v = x.value.data(),
                               e = x.error.data()](Index i) { return v[i] - e[i] < least ? least : v[i] - e[i]; }),
          evaluated(x.value + x.error)};
}

Array farther(const Array& worst, const Array& there, const Array& value) {
  return tabulated(value.size(), [w = worst.data(), t = there.data(), y = value.data()](Index i) {
    // Magnitudes order as their bits do, with NaN last, and that vectorizes.
    const auto bits = [](double number) { return std::bit_cast<int64_t>(std::abs(number)); };
    // NOLINTNEXTLINE(misc-redundant-expression): it is false for a NaN
    const int64_t counts = (t[i] != y[i] ? int64_t{-1} : 0) & (y[i] == y[i] ? int64_t{-1} : 0);
    return std::bit_cast<double>(std::max(bits(t[i] - y[i]) & counts, bits(w[i])));
  });
}

// Each function rises or falls with each operand, so it moves most at a corner of their intervals.
Movement at_corners(const Evaluation& step, const Array& value) {
  Movement moved;
  std::vector<std::array<Array, 2>> ends;
  for (size_t i = 0; i < step.operands.size(); ++i) {
    if (!step.operand(i).has_error()) continue;
    moved.operands.push_back(i);
    ends.push_back(ends_of(step.operand(i), step.node.operands[i]->is_nonnegative));
  }
  if (ends.empty()) return moved;
  const unsigned corners = 1U << ends.size();
  moved.worst.setZero(step.size);
  moved.rises.assign(step.is_sampled ? ends.size() : 0, moved.worst);
  for (unsigned corner = 0; corner < corners; ++corner) {
    Arguments arguments = arguments_of(step);
    for (size_t k = 0; k < ends.size(); ++k) arguments.values[moved.operands[k]] = ends[k][(corner >> k) & 1].data();
    const Array there = step.node.function->value(arguments);
    moved.worst = farther(moved.worst, there, value);
    for (size_t k = 0; k < moved.rises.size(); ++k)
      moved.rises[k] += (2.0 * ((corner >> k) & 1) - 1) / corners * (there - value);
  }
  return moved;
}

// Adds the operand's samples times the slope, and gives the part of the error that this accounts for.
Array carry_samples(Value& result, const Value& x, const Array& rise) {
  const Array slope = (x.error > 0 && rise.isFinite()).select(rise / x.error, 0);
  result.deviations.resize(kSamples, Array::Zero(result.size()));
  for (size_t sample = 0; sample < x.deviations.size(); ++sample) {
    result.deviations[sample] = tabulated(
        result.size(), [old = result.deviations[sample].data(), s = slope.data(),
                        d = x.deviations[sample].data()](Index i) { return old[i] + (s[i] == 0 ? 0 : s[i] * d[i]); });
  }
  return (slope == 0).select(0, rise.abs());
}

// What the slopes leave over, as at a kink, is added to `own`, so that the samples get it too.
void carry_errors(const Evaluation& step, Value& result, Array& own) {
  auto [operands, worst, rises] = at_corners(step, result.value);
  const Function& function = *step.node.function;
  Array linear = Array::Zero(rises.empty() ? 0 : step.size);
  for (size_t k = 0; k < operands.size(); ++k) {
    const Value& x = step.operand(operands[k]);
    // What may be anything stays so, unless it is a branch that is not taken.
    if (function.arity < 3 || operands[k] == 0) worst = evaluated(worst + (function.keeps_error ? 1 : 0) * x.error);
    if (function.is_wavy) worst += (x.error.square() / 2).min(2);
    if (!rises.empty()) linear += carry_samples(result, x, rises[k]);
  }
  if (rises.empty()) {
    result.error = std::move(worst);
    return;
  }
  const Array rest = (worst < linear).select(0, worst - linear);
  own = own.size() == 0 ? rest : Array(own + rest);
  result.error = (worst < linear).select(worst, linear);
}

// Where a product is added to, the addend may start its sum, and so pass through each of its additions.
Array error_as_accumulator(const Evaluation& step) {
  Array error = Array::Zero(step.size);
  for (size_t i = 0; i < 2; ++i) {
    if (step.node.numbers[i] == 0) continue;
    const Array size = step.operand(1 - i).value.abs();
    // A mask that is near the end of the range swallows any sum.
    error +=
        (size < 0x1p100)
            .select(std::min(step.node.numbers[i], row_sum_error(step.contract, Contract::kUnlimited) / u) * u * size,
                    0);
  }
  return error;
}

Array own_error_of(const Evaluation& step, const Array& result) {
  const Function& function = *step.node.function;
  const bool is_integer = !is_float(*step.node.type) && function.kind != Kind::step;
  if (function.own_error == nullptr || is_integer) return {};
  Array own = function.own_error(arguments_of(step), result);
  if (const int64_t more = function.ulps == nullptr ? 0 : step.contract.*function.ulps - Contract().*function.ulps;
      more > 0)
    own += result.isFinite().select(static_cast<double>(2 * more) * u * result.abs(), 0);
  if (!step.node.numbers.empty()) own += result.isFinite().select(error_as_accumulator(step), 0);
  if (function.pole >= 0) {
    const Value& x = step.operand(function.pole);
    // At infinity, a step of Newton's method multiplies that by 0.
    own = tabulated(
        step.size, [e = x.has_error() ? x.error.data() : nullptr, v = x.value.data(), o = own.data()](Index i) {
          return (std::abs(v[i]) <= (e == nullptr ? 0 : e[i])) | (std::abs(v[i]) == kInfinity) ? kNaN : o[i];
        });
  }
  // Masks add and multiply exactly, so that (1 - mask) times a huge number is not blurred.
  const auto is_mask = [](const Value* x) { return !x->has_error() && (x->value == 0 || x->value == 1).all(); };
  return function.kind == Kind::arithmetic && std::ranges::all_of(step.operands, is_mask) ? Array() : own;
}

// A step takes the side that it takes in double, so that both references judge by the same function.
Row<Exact> exact_values(const Evaluation& step, const Array& fast) {
  Row<Exact> exact = as<Exact>(fast);
  for (Index i = 0; i < step.size && step.node.function->exact != nullptr; ++i) {
    const auto is_finite = [i](const Value* x) { return std::isfinite(x->value[i]); };
    const auto operand = [&](size_t k) { return step.operand(std::min(k, step.operands.size() - 1)).exact[i]; };
    if (std::abs(fast[i]) < 1e290 &&
        (step.node.function->kind == Kind::choice || std::ranges::all_of(step.operands, is_finite)))
      exact[i] = step.node.function->exact(operand(0), operand(1), operand(2));
  }
  return exact;
}

Value evaluate_function(const Evaluation& step) {
  Value result{step.node.function->value(arguments_of(step))};
  Array own = own_error_of(step, result.value);
  if (own.size() != 0 && step.node.function->kind > Kind::real && (own == 0).all()) own.resize(0);
  carry_errors(step, result, own);
  if (own.size() != 0) {
    const Array keys =
        step.is_sampled ? Array(result.value.abs() + 0.618 * step.operand(0).value.abs() + own) : Array();
    step.add_own_error(result, own, keys);
  }
  if (step.is_exact) result.exact = exact_values(step, result.value);
  return result;
}

Term gradient_of_function(Term node, size_t operand, Term gradient) {
  const std::string_view rule = node->function->gradients[operand];
  if (rule.empty()) return nullptr;
  // Where an imitation rounds the result, that is all that a backward pass has of it.
  const std::deque<Node>& nodes = node->graph->nodes();
  const Node* next = node->index + 1 < nodes.size() ? &nodes[node->index + 1] : nullptr;
  const bool is_rounded =
      next != nullptr && next->function != nullptr && next->function->is_imitation && next->operands[0] == node;
  Names names = {{"g", {gradient}}, {"y", {is_rounded ? next : node}}};
  for (size_t i = 0; i < node->operands.size(); ++i) names[std::string(1, "abc"[i])] = {node->operands[i]};
  return expand(*node->graph, rule, names);
}

Shape joint_shape(const Terms& terms) {
  Shape shape;
  for (const Term term : terms) {
    shape.insert(shape.begin(), std::max<int64_t>(term->rank() - std::ssize(shape), 0), 1);
    for (auto mine = shape.rbegin(); const int64_t size : Shape(term->shape.rbegin(), term->shape.rend())) {
      if (size != 1 && *mine != 1 && *mine != size)
        reject("the shapes {} and {} do not broadcast", fmt::join(terms.front()->shape, "x"),
               fmt::join(term->shape, "x"));
      *mine = std::max(*mine, size);
      ++mine;
    }
  }
  return shape;
}

// The terms of the product that this is, but for moves; 0 if it is none.
double depth_as_product(Term term) {
  while (term->primitive->only_selects && term->operands.size() == 1) term = term->operands[0];
  return term->primitive == &kProduct ? static_cast<double>(term->lines.length) : 0;
}

bool gives_nonnegative(std::string_view name, const Terms& operands) {
  const bool all_are = std::ranges::all_of(operands, &Node::is_nonnegative);
  if (name == "mul") return all_are || operands[0] == operands[1];
  if (name == "maximum") return std::ranges::any_of(operands, &Node::is_nonnegative);
  if (name == "where") return operands[1]->is_nonnegative && operands[2]->is_nonnegative;
  return contains(std::array{"abs", "exp", "sqrt", "rsqrt", "sigmoid", "above"}, name) ||
         (all_are && contains(std::array{"add", "div", "pow", "minimum", "overlay"}, name));
}

Term folded(const Function& function, const Terms& operands, const Format& type) {
  Arguments arguments{{}, 1, &type};
  for (size_t i = 0; i < arguments.values.size(); ++i)
    arguments.values[i] = operands[std::min(i, operands.size() - 1)]->numbers.data();
  return literal(*operands[0]->graph, function.value(arguments)[0], type);
}

}  // namespace

const Primitive kElementwise = {evaluate_function, gradient_of_function,
                                [](const Node&, int64_t) { return std::optional<LocalOperands>(0b111); }};

Term applied(std::string_view name, Terms operands) {
  const std::span<const Function> table = functions();
  const Function& function = require_named(table, "function", name);
  if (operands.size() != function.arity)
    reject("{} takes {}", name, counted(static_cast<int64_t>(function.arity), "argument"));
  const size_t first = function.arity == 3 ? 1 : 0;  // after a condition
  const Format* common = &promoted({operands.begin() + static_cast<ptrdiff_t>(first), operands.end()});
  if (function.kind == Kind::real && !is_float(*common)) common = &format("f32");
  if (function.kind == Kind::arithmetic && common == &boolean()) common = &format("i64");
  const Format& type = function.kind == Kind::test ? boolean() : *common;
  if (std::ranges::all_of(operands, &Node::is_literal)) return folded(function, operands, type);

  Node node{&kElementwise, {}, joint_shape(operands), &type};
  node.function = &function;
  node.is_nonnegative = gives_nonnegative(name, operands);
  // PyTorch keeps a factor that is a plain number in f32.
  const bool keeps_numbers = (name == "mul" || name == "div") && is_float(*common);
  for (size_t i = 0; i < operands.size(); ++i) {
    const Format& as = i < first ? boolean() : keeps_numbers && operands[i]->is_literal ? format("f32") : *common;
    node.operands.push_back(i > 0 && operands[i] == operands[i - 1] && i != first
                                ? node.operands.back()
                                : broadcast(cast(operands[i], as), node.shape));
  }
  if (name == "add" && (depth_as_product(operands[0]) > 0 || depth_as_product(operands[1]) > 0))
    node.numbers = {depth_as_product(operands[0]), depth_as_product(operands[1])};
  Graph& graph = *operands[0]->graph;
  if (function.kind <= Kind::real && is_float(type)) return graph.add_arithmetic(std::move(node));
  node.is_exact = std::ranges::all_of(node.operands, &Node::is_exact);
  return graph.add(std::move(node));
}

Term cast(Term x, const Format& type) {
  Graph& graph = *x->graph;
  if (x->is_literal) {
    const double number = x->numbers[0];
    if (&type == &boolean()) return constant(graph, {number != 0 ? 1.0 : 0.0}, type, {});
    if (!is_float(type) || type.grid().round(number) == number)
      return constant(graph, {is_float(type) ? number : std::trunc(number)}, type, {});
    x = constant(graph, {number}, format("f32"), {});
  }
  if (x->type == &type) return x;
  if (&type == &boolean()) return expand(graph, "x != 0", {{"x", {x}}});
  if (!is_float(type) ? is_float(*x->type) : type.bytes == 1) {
    Node node{&kElementwise, {x}, x->shape, &type};
    node.function = &*std::ranges::find(functions(), "encode", &Function::name);
    node.is_exact = x->is_exact;
    return graph.add(std::move(node));
  }
  Term source = x;
  while (source->primitive->only_selects && source->stored == nullptr && source->operands.size() == 1 &&
         source->type != &type)
    source = source->operands[0];
  const bool loses = is_16_bits(type) && source->type != &type && source->type->bytes > 1;
  return graph.add({&kSame, {x}, x->shape, &type, loses && graph.rounds_steps ? &type : nullptr});
}

namespace {

Term rounded_by(const std::string& rounding, Term x) {
  return applied(x->graph->variation.spares_gradients ? rounding + "_alone" : rounding, {x});
}

}  // namespace

Term narrowed(Term x) {
  const bool is_real = !x->is_literal && is_float(*x->type) && x->type->bytes > 1;
  return is_real ? rounded_by(x->graph->variation.rounding, x) : x;
}

Term as_stored(Term x) {
  const bool is_rounded = x->graph->variation.makes_roundings && !x->is_literal && is_16_bits(*x->type);
  return is_rounded ? rounded_by(fmt::format("as_{}", x->type->name), x) : x;
}

bool is_call_of(Term term, std::string_view function) {
  return term->function != nullptr && term->function->name == function;
}

bool is_code_cast(Term term) { return is_call_of(term, "encode"); }

bool is_step(Term term) {
  return term->function != nullptr && term->function->kind >= Kind::step && !is_code_cast(term);
}

bool only_selects(Term term) {
  return term->primitive->only_selects || (term->function != nullptr && term->function->kind == Kind::choice);
}

}  // namespace normcheck::formula
