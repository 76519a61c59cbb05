// Sums, maxima and scans.
#include <numeric>

#include "reference/bound/rescales.h"
#include "reference/formula/language/interpreter.h"
#include "reference/formula/primitives/value.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

using Line = Eigen::Map<const Array, 0, Eigen::InnerStride<>>;

Index first_of_line(Lines lines, Index line) {
  return line / lines.inner * lines.length * lines.inner + line % lines.inner;
}

Line line_of(const Array& x, Lines lines, Index line) {
  return {x.data() + first_of_line(lines, line), lines.length, Eigen::InnerStride<>(lines.inner)};
}

template <class S>
Row<S> summed(const Row<S>& x, Lines lines) {
  const auto [length, inner] = lines;
  Row<S> sums = Row<S>::Zero(x.size() / length);
  for (Index outer = 0; outer < sums.size() / inner; ++outer) {
    if (inner == 1) sums[outer] = sum_of(x.segment(outer * length, length));
    for (Index i = 0; i < length && inner > 1; ++i)
      sums.segment(outer * inner, inner) += x.segment((outer * length + i) * inner, inner);
  }
  return sums;
}

template <class S, class Join>
Row<S> scanned(Row<S> x, Lines lines, Join join) {
  for (Index i = 0; i < x.size(); ++i) {
    if (i / lines.inner % lines.length != 0) x[i] = join(x[i - lines.inner], x[i]);
  }
  return x;
}

double depth_of(const Evaluation& step) {
  const Lines lines = step.node.lines;
  return (lines.inner == 1 ? row_sum_error(step.contract, lines.length)
                           : column_sum_error(step.contract, lines.length)) /
         u;
}

// What other sound ways to take this sum may lose beyond the plain one. These are the terms of the bounds by hand.
double error_of_method(const Evaluation& step, Index line, double sum) {
  const Value& x = step.operand(0);
  const Contract& contract = step.contract;
  const Line terms = line_of(x.value, step.node.lines, line);
  const auto n = static_cast<double>(terms.size());
  const double depth = depth_of(step);
  // A running or shifted mean takes one infinity from another.
  if (!std::isfinite(sum)) return std::isinf(sum) && step.node.role == SumRole::centre ? kNaN : 0;
  if (step.node.role == SumRole::exponentials) {  // a running maximum rescales what has been summed so far
    return contract.online ? exp_error(contract) * (terms * (rescales(terms).min(depth) + 1)).sum() : 0;
  }
  if (step.node.role == SumRole::centre) {  // one pass over x - x[0]
    return contract.shifted ? (depth + 3) * u * (terms - terms[0]).abs().sum() : 0;
  }
  const double spread = std::sqrt(sum / n);
  const double first = std::sqrt(terms[0]);
  double error = contract.shifted ? (depth + 6) * u * (sum + n * first * (3 * first + 2 * spread)) : 0;
  // A running mean drifts as far as the mean may be off, which each deviation is at least.
  if (contract.welford && x.has_error())
    error += n * spread * ((terms + line_of(x.error, step.node.lines, line)).sqrt() - terms.sqrt()).minCoeff();
  return error;
}

Value evaluate_sum(const Evaluation& step) {
  const auto add = [&](const auto& x) { return summed(x, step.node.lines); };
  Value y = mapped(step.operand(0), add);
  if (!is_float(*step.node.type)) return y;
  Array own = summing_error(step.operand(0), y.value, add, depth_of(step));
  for (Index i = 0; i < own.size() && step.node.role != SumRole::plain; ++i)
    own[i] += error_of_method(step, i, y.value[i]);
  step.add_own_error(y, own, y.value + own);
  return mapped(y, [scale = step.node.scale](const auto& sums) {
    return (sums * typename std::decay_t<decltype(sums)>::Scalar(scale)).eval();
  });
}

// For each line the place of its maximum, or of a NaN; and which elements a kernel may find to be the maximum.
struct Contest {
  Contest(const Value& x, Lines lines) : winners(x.size() / lines.length), is_candidate(x.size()) {
    const Array high = x.has_error() ? Array(x.value + x.error) : x.value;
    const Array low = x.has_error() ? Array(x.value - x.error) : x.value;
    for (Index line = 0; line < std::ssize(winners); ++line) {
      const Line values = line_of(x.value, lines, line);
      Index best = 0;
      for (Index i = 1; i < lines.length; ++i) best = values[i] > values[best] ? i : best;
      const double floor = line_of(low, lines, line).maxCoeff();
      const bool is_open = line_of(high, lines, line).hasNaN();
      const Index first = first_of_line(lines, line);
      for (Index i = 0; i < lines.length; ++i)
        is_candidate[first + i * lines.inner] = high[first + i * lines.inner] < floor ? 0 : 1;
      winners[line] = first + best * lines.inner;
      const double top = line_of(high, lines, line).maxCoeff();
      doubts.push_back(is_open                    ? kNaN
                       : std::isinf(values[best]) ? 0
                                                  : std::max(top - values[best], values[best] - floor));
    }
  }

  std::vector<Index> winners;
  std::vector<double> doubts;  // how far the maximum may be off. Kernels differ in whether it keeps a NaN
  Array is_candidate;
};

Value evaluate_maximum(const Evaluation& step) {
  const Value& x = step.operand(0);
  const Contest contest(x, step.node.lines);
  Value y = mapped(x, [&](const auto& from) { return std::decay_t<decltype(from)>(from(contest.winners)); });
  const Array doubts = normcheck::view(contest.doubts);
  if (!x.has_error() && (doubts == 0).all()) return y;
  // The samples are the winner's, so they lack what another candidate may bring.
  const Array is_alone = (summed(contest.is_candidate, step.node.lines) == 1 && !doubts.isNaN()).cast<double>();
  y.error = (is_alone == 1).select(doubts, 0);
  step.add_own_error(y, (is_alone == 1).select(0, doubts), y.value);
  return y;
}

Value with_exact(const Evaluation& step, Value y) {
  if (step.is_exact) y.exact = as<Exact>(y.value);
  return y;
}

Value evaluate_argmax(const Evaluation& step) {
  const Lines lines = step.node.lines;
  const Contest contest(step.operand(0), lines);
  const Array places = Array::LinSpaced(lines.length, 0, static_cast<double>(lines.length - 1));
  Value y{tabulated(step.size,
                    [&](Index i) { return places[(contest.winners[i] - first_of_line(lines, i)) / lines.inner]; })};
  const Array own = tabulated(step.size, [&](Index i) {
    return 0 * contest.doubts[i] + (line_of(contest.is_candidate, lines, i) * (places - y.value[i]).abs()).maxCoeff();
  });
  if (!(own == 0).all()) step.add_own_error(y, own, y.value);
  return with_exact(step, std::move(y));
}

Value evaluate_winner(const Evaluation& step) {
  const Lines lines = step.node.lines;
  const Contest contest(step.operand(0), lines);
  const Array counts = summed(contest.is_candidate, lines);
  Value y{Array::Zero(step.size)};
  Array own(step.size);
  for (Index line = 0; line < counts.size(); ++line) {
    y.value[contest.winners[line]] = 1;
    for (Index i = 0, at = first_of_line(lines, line); i < lines.length; ++i, at += lines.inner)
      own[at] = 0 * contest.doubts[line] + (counts[line] > 1 ? contest.is_candidate[at] : 0);
  }
  step.add_own_error(y, own, step.operand(0).value);
  return with_exact(step, std::move(y));
}

Value evaluate_cumsum(const Evaluation& step) {
  const auto add = [&](const auto& x) { return scanned(x, step.node.lines, std::plus()); };
  Value y = mapped(step.operand(0), add);
  if (!is_float(*step.node.type)) return y;
  const Array own = summing_error(step.operand(0), y.value, add, kInfinity);
  step.add_own_error(y, own, y.value + own);
  return y;
}

// Any stretch of the factors may be multiplied first, and may then leave the range of f32.
Value evaluate_cumprod(const Evaluation& step) {
  const Value& x = step.operand(0);
  const auto multiply = [&](const auto& factors) { return scanned(factors, step.node.lines, std::multiplies()); };
  Value y{multiply(x.value)};
  if (step.is_exact) y.exact = multiply(x.exact);
  if (!is_float(*step.node.type)) return y;
  const Array sizes = x.sizes() * (1 + 2 * u);
  const Array growth =
      scanned(sizes, step.node.lines, [](double before, double factor) { return std::max(before, 1.0) * factor; });
  const Array most = scanned(growth, step.node.lines, [](double a, double b) { return a < b ? b : a; });
  const Array own = multiply(sizes) - y.value.abs() + kFlush * (1 + most) * (1 + most);
  step.add_own_error(y, (most < kNearOverflow).select(own, kNaN), y.value);
  return y;
}

std::optional<LocalOperands> split_lines(const Node& node, int64_t blocks) {
  const int64_t outer = node.operands[0]->size() / (node.lines.length * node.lines.inner);
  return outer % blocks == 0 ? std::optional<LocalOperands>(1) : std::nullopt;
}

// The rule takes x, y and g as outer x length x inner.
Term by_rule(std::string_view rule, Term node, Term gradient) {
  const Term x = node->operands[0];
  const auto [length, inner] = node->lines;
  const auto in_lines = [&](Term term) { return Argument{reshape(term, {x->size() / (length * inner), -1, inner})}; };
  return reshape(expand(*node->graph, rule, {{"x", in_lines(x)}, {"y", in_lines(node)}, {"g", in_lines(gradient)}}),
                 x->shape);
}

Term gradient_of_sum(Term node, size_t /*operand*/, Term gradient) {
  const Term scaled =
      node->scale == 1 ? gradient : applied("mul", {gradient, literal(*node->graph, node->scale, format("f32"))});
  return broadcast(scaled, node->operands[0]->shape);
}

const Primitive kMaximum = {evaluate_maximum,
                            [](Term node, size_t, Term g) { return by_rule("g * winner(x, 1)", node, g); }, split_lines,
                            true};
const Primitive kArgmax = {evaluate_argmax, nullptr, split_lines};
const Primitive kWinner = {evaluate_winner, nullptr, split_lines};
const Primitive kCumsum = {evaluate_cumsum,
                           [](Term node, size_t, Term g) { return by_rule("flip(cumsum(flip(g, 1), 1), 1)", node, g); },
                           split_lines};
const Primitive kCumprod = {
    evaluate_cumprod,
    [](Term node, size_t, Term g) { return by_rule("flip(cumsum(flip(g * y, 1), 1), 1) / x", node, g); }, split_lines};

// Makes the axes neighbours if they are not, and has `finish` add the node that runs along them.
Term along(const Primitive& primitive, Term x, const Shape& axes, bool reduces,
           const std::function<Term(Node)>& finish) {
  Shape chosen;
  for (const int64_t axis : axes) add_once(chosen, static_cast<int64_t>(axis_of(x, axis)));
  if (chosen.empty() || chosen.size() != axes.size()) reject("name each axis once, and at least one");
  std::ranges::sort(chosen);
  const int64_t count = std::ssize(chosen);
  if (chosen.back() - chosen.front() >= count) {
    Shape order;
    for (int64_t axis = 0; axis < x->rank(); ++axis) order.insert(order.end(), contains(chosen, axis) ? 0 : 1, axis);
    order = order + chosen;
    Shape last(count);
    std::iota(last.begin(), last.end(), x->rank() - count);
    Shape back(order.size());
    for (int64_t i = 0; i < x->rank(); ++i) back[order[i]] = i;
    return permute(along(primitive, permute(x, order), last, reduces, finish), back);
  }
  Node node{&primitive, {x}, x->shape, x->type == &boolean() && &primitive != &kMaximum ? &format("i64") : x->type};
  node.lines = {elements_of(std::span(x->shape).subspan(chosen.front(), count)),
                elements_of(std::span(x->shape).subspan(chosen.back() + 1))};
  if (reduces) std::fill_n(node.shape.begin() + chosen.front(), count, 1);
  node.is_nonnegative = x->is_nonnegative;
  const Term result = finish(std::move(node));
  return reduces && x->graph->varies(Variation::Kind::cut_sums) ? detach(result) : result;
}

Term add_exact(Node node) {
  Graph& graph = *node.operands[0]->graph;
  return graph.add(std::move(node));
}
Term add_rounded(Node node) {
  Graph& graph = *node.operands[0]->graph;
  return graph.add_arithmetic(std::move(node));
}

// What it is, but for moves, casts and constant factors.
Term core_of(Term term) {
  const auto moved = [](Term one) {
    while (one->primitive->only_selects && one->primitive != &kMaximum && one->operands.size() == 1)
      one = one->operands[0];
    return one;
  };
  for (term = moved(term); is_call_of(term, "mul") || is_call_of(term, "div");) {
    const Term first = moved(term->operands[0]);
    const Term second = moved(term->operands[1]);
    if (first->primitive != &kConstant && second->primitive != &kConstant) break;
    term = first->primitive == &kConstant ? second : first;
  }
  return term;
}

bool is_same(Term a, Term b, int depth = 6) {
  a = core_of(a);
  b = core_of(b);
  if (a == b || depth == 0) return a == b;
  return a->primitive == b->primitive && a->function == b->function && a->input == b->input &&
         a->numbers == b->numbers &&
         std::ranges::equal(a->operands, b->operands, [=](Term x, Term y) { return is_same(x, y, depth - 1); });
}

}  // namespace

const Primitive kSum = {evaluate_sum, gradient_of_sum, split_lines};

Term as_summed(Term x, size_t axis) {
  if (!x->graph->varies(Variation::Kind::short_sum)) return x;
  const auto step = static_cast<int64_t>(x->graph->variation.number);
  const int64_t length = x->shape[axis];
  const int64_t kept = step < 0 ? std::min(-step, length) : step == 1 ? length - 1 : length / step * step;
  if (kept == 0) return filled_like(x, 0);
  const Window window = slice_of(x->shape, axis, 0, kept, 1);
  return place(view(x, window), window, x->shape);
}

Term sum(Term x, const Shape& axes, double scale) {
  return along(kSum, axes.empty() ? x : as_summed(x, axis_of(x, axes.back())), axes, true, [=](Node node) {
    node.scale = scale;
    return add_rounded(std::move(node));
  });
}

Term mean(Term x, const Shape& axes, double correction) {
  double count = 1;
  for (const int64_t axis : axes) count *= static_cast<double>(x->shape[axis_of(x, axis)]);
  count -= correction;
  if (count <= 0) reject("a mean would divide by {}", count);
  if (x->graph->varies(Variation::Kind::divisor)) count = std::max(count + x->graph->variation.number, 1.0);
  return sum(is_float(*x->type) ? x : cast(x, format("f32")), axes, 1 / count);
}

Term maximum(Term x, const Shape& axes) { return along(kMaximum, x, axes, true, add_exact); }
Term winner(Term x, const Shape& axes) { return along(kWinner, x, axes, false, add_exact); }
Term cumsum(Term x, int64_t axis) { return along(kCumsum, x, {axis}, false, add_rounded); }
Term cumprod(Term x, int64_t axis) { return along(kCumprod, x, {axis}, false, add_rounded); }

Term argmax(Term x, const Shape& axes) {
  return along(kArgmax, x, axes, true,
               [](Node node) { return add_exact(changed(std::move(node), &Node::type, &format("i64"))); });
}

void assign_sum_roles(Graph& graph) {
  Terms sums;
  Terms centred;
  for (const Node& node : graph.nodes()) {
    if (node.primitive != &kSum) continue;
    sums.push_back(&node);
    const Term terms = core_of(node.operands[0]);
    if (is_call_of(terms, "exp") && node.is_nonnegative) graph.edit(&node).role = SumRole::exponentials;
    if (!is_call_of(terms, "mul") || !is_same(terms->operands[0], terms->operands[1])) continue;
    const Term deviation = core_of(terms->operands[0]);
    if (!is_call_of(deviation, "sub") || core_of(deviation->operands[1])->primitive != &kSum) continue;
    graph.edit(&node).role = SumRole::variance;
    graph.edit(&node).is_nonnegative = true;
    centred.push_back(deviation->operands[0]);
  }
  for (const Term one : sums) {
    if (std::ranges::any_of(centred, [&](Term x) { return is_same(x, one->operands[0]); }))
      graph.edit(one).role = SumRole::centre;
  }
}

}  // namespace normcheck::formula
