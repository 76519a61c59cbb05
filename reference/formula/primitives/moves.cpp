// Inputs, constants, and all that moves elements without arithmetic.
#include <fmt/ranges.h>

#include <numbers>
#include <numeric>

#include "reference/formula/primitives/value.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

using Places = std::vector<int64_t>;  // -1 stands for one out of range
using Split = std::optional<LocalOperands>;

// `lines` is the tensor as it is stored.
Value evaluate_input(const Evaluation& step) {
  const int64_t cols = step.node.lines.inner;
  Value x{Array(step.size)};
  for (Index at = 0; at < step.size; at += cols)
    x.value.segment(at, cols) = normcheck::view(step.inputs.read(step.node.input, (step.start + at) / cols));
  if (step.is_exact) x.exact = as<Exact>(x.value);
  // A kernel may read a subnormal number as zero.
  const Array flushed =
      tabulated(step.size, [v = x.value.data()](Index i) { return std::abs(v[i]) < kFlush ? std::abs(v[i]) : 0; });
  if (sum_of(flushed) > 0) step.add_own_error(x, flushed, x.value);
  return x;
}

// A number that f32 does not hold is rounded, and may be worked out in f32, as 1 / sqrt(cols) is.
Value evaluate_constant(const Evaluation& step) {
  Value x{normcheck::view(step.node.numbers)};
  if (step.is_exact) x.exact = as<Exact>(x.value);
  if (step.node.is_exact) return x;
  const Grid grid = format("f32").grid();
  step.add_own_error(
      x, x.value.unaryExpr([&](double v) { return grid.round(v) == v || v != v ? 0 : 3 * u * std::abs(v); }), x.value);
  return x;
}

// The places of the window's elements from `start` on, counted from `base`.
// Calls use(at, length, first, stride) for each run of evenly spaced places.
template <class Use>
void for_runs_in(const Window& window, int64_t start, Index count, int64_t base, Use use) {
  Shape shape = {1};
  Shape strides = {0};
  for (size_t i = 0; i < window.shape.size(); ++i) {
    if (window.shape[i] == 1) continue;
    shape.push_back(window.shape[i]);
    strides.push_back(window.strides[i]);
  }
  for (Index at = 0; at < count;) {
    int64_t first = window.offset - base;
    int64_t rest = start + at;
    for (size_t i = shape.size(); i-- > 0; rest /= shape[i]) first += rest % shape[i] * strides[i];
    const Index run = std::min(count - at, shape.back() - (start + at) % shape.back());
    use(at, run, first, strides.back());
    at += run;
  }
}

Places places_in(const Window& window, int64_t start, Index count, int64_t base) {
  Places places(count);
  for_runs_in(window, start, count, base, [&](Index at, Index length, int64_t first, int64_t stride) {
    for (Index i = 0; i < length; ++i) places[at + i] = first + i * stride;
  });
  return places;
}

// Whether each of so many blocks of the window lies within the matching block of a tensor with `size` elements.
bool keeps_blocks(Window window, int64_t size, int64_t blocks) {
  int64_t least = window.offset;
  int64_t most = window.offset;
  for (size_t i = 0; i < window.shape.size(); ++i) {
    const int64_t parts = std::min(window.shape[i], blocks);
    if (window.shape[i] % parts != 0 || blocks % parts != 0 || size % parts != 0) return false;
    window.shape[i] /= parts;
    blocks /= parts;
    size /= parts;
    if (parts > 1 && window.strides[i] * window.shape[i] != size) return false;
    (window.strides[i] < 0 ? least : most) += (window.shape[i] - 1) * window.strides[i];
  }
  return blocks == 1 && least >= 0 && most < size;
}

Value taken(const Value& x, const Places& places) {
  return mapped(x, [&](const auto& from) {
    std::decay_t<decltype(from)> to(places.size());
    for (size_t i = 0; i < places.size(); ++i) to[static_cast<Index>(i)] = places[i] < 0 ? kNaN : from[places[i]];
    return to;
  });
}

Value added_up(const Evaluation& step, const Places& places, bool may_meet) {
  const auto add = [&](const auto& from) {
    auto to = std::decay_t<decltype(from)>::Zero(step.size).eval();
    for (size_t i = 0; i < places.size(); ++i) {
      if (places[i] >= 0) to[places[i]] += from[static_cast<Index>(i)];
    }
    return to;
  };
  Value y = mapped(step.operand(0), add);
  if (may_meet) {
    const Array own = summing_error(step.operand(0), y.value, add, kInfinity);
    step.add_own_error(y, own, y.value + own);
  }
  return y;
}

Value evaluate_view(const Evaluation& step) {
  return mapped(step.operand(0), [&](const auto& from) {
    std::decay_t<decltype(from)> to(step.size);
    const auto copy = [&](Index at, Index length, int64_t first, int64_t stride) {
      if (stride == 0) std::fill_n(&to[at], length, from[first]);
      if (stride == 1) std::copy_n(&from[first], length, &to[at]);
      for (Index i = 0; i < length && stride != 0 && stride != 1; ++i) to[at + i] = from[first + i * stride];
    };
    for_runs_in(step.node.window, step.start, step.size, step.operand(0).start, copy);
    return to;
  });
}

Value evaluate_place(const Evaluation& step) {
  const Value& x = step.operand(0);
  return added_up(step, places_in(step.node.window, x.start, x.size(), step.start), !step.node.primitive->only_selects);
}

Term gradient_of_view(Term node, size_t /*operand*/, Term gradient) {
  Window window = node->window;
  Shape repeated;
  for (size_t i = 0; i < window.shape.size(); ++i) {
    if (window.strides[i] != 0 || window.shape[i] == 1) continue;
    repeated.push_back(static_cast<int64_t>(i));
    window.shape[i] = 1;
  }
  return place(repeated.empty() ? gradient : sum(gradient, repeated), window, node->operands[0]->shape);
}

Term gradient_of_place(Term node, size_t /*operand*/, Term gradient) { return view(gradient, node->window); }

Split split_place(const Node& node, int64_t blocks) {
  return keeps_blocks(node.window, node.size(), blocks) ? Split(1) : std::nullopt;
}

const Primitive kPlace = {evaluate_place, gradient_of_place, split_place, true};
const Primitive kPlaceOverlapping = {evaluate_place, gradient_of_place, split_place};
const Primitive kDetach = {nullptr, nullptr, [](const Node&, int64_t) { return Split(1); }, true};

// The samples get as much noise again as they have. The worst case stays, since it never lets errors cancel.
Value evaluate_anew(const Evaluation& step) {
  Value x = step.operand(0);
  if (x.deviations.empty()) return x;
  step.add_own_error(x, std::numbers::sqrt3 * x.root_mean_square(), x.value);
  x.error = step.operand(0).error;
  return x;
}

const Primitive kAnew = {evaluate_anew, [](Term, size_t, Term gradient) { return gradient; },
                         [](const Node&, int64_t) { return Split(1); }, true};

// `lines` is the tensor that is indexed, and `scale` the number of indices for each of its lines.
Places indexed_places(const Node& node, const Value& index, int64_t base) {
  const auto [length, inner] = node.lines;
  const auto count = static_cast<int64_t>(node.scale);
  Places places(index.size());
  for (Index i = 0; i < index.size(); ++i) {
    const double given = index.value[i] < 0 ? index.value[i] + static_cast<double>(length) : index.value[i];
    const bool is_sure =
        given >= 0 && given < static_cast<double>(length) && (!index.has_error() || index.error[i] == 0);
    const int64_t at = index.start + i;
    places[i] =
        is_sure ? (at / (count * inner) * length + static_cast<int64_t>(given)) * inner + at % inner - base : -1;
  }
  return places;
}

Value evaluate_gather(const Evaluation& step) {
  const Places places = indexed_places(step.node, step.operand(1), step.operand(0).start);
  Value y = taken(step.operand(0), places);
  if (contains(places, -1))
    step.add_own_error(y, tabulated(step.size, [&](Index i) { return places[i] < 0 ? kNaN : 0; }), y.value);
  return y;
}

Value evaluate_scatter(const Evaluation& step) {
  const Places places = indexed_places(step.node, step.operand(1), step.start);
  Value y = added_up(step, places, true);
  if (contains(places, -1)) y.error.setConstant(kNaN);
  return y;
}

int64_t outer_of(const Node& node) {
  return node.operands[1]->size() / (static_cast<int64_t>(node.scale) * node.lines.inner);
}

const Primitive kScatter = {evaluate_scatter, nullptr, [](const Node& node, int64_t blocks) {
                              return outer_of(node) % blocks == 0 ? Split(0b11) : std::nullopt;
                            }};

Term gradient_of_gather(Term node, size_t /*operand*/, Term gradient) {
  Node scatter{&kScatter, {gradient, node->operands[1]}, node->operands[0]->shape, gradient->type};
  scatter.lines = node->lines;
  scatter.scale = node->scale;
  return node->graph->add_arithmetic(std::move(scatter));
}

const Primitive kGather = {
    evaluate_gather, gradient_of_gather,
    [](const Node& node, int64_t blocks) { return Split(outer_of(node) % blocks == 0 ? 0b11 : 0b10); }, true};

bool is_all_of(const Window& window, int64_t size) {
  const Window dense = dense_window(window.shape);
  for (size_t i = 0; i < window.shape.size(); ++i) {
    if (window.shape[i] != 1 && window.strides[i] != dense.strides[i]) return false;
  }
  return window.offset == 0 && elements_of(window.shape) == size;
}

bool may_overlap(const Window& window) {
  std::vector<std::pair<int64_t, int64_t>> axes(window.shape.size());
  for (size_t i = 0; i < axes.size(); ++i) axes[i] = {std::abs(window.strides[i]), window.shape[i]};
  std::ranges::sort(axes);
  int64_t reach = 0;
  for (const auto& [stride, size] : axes) {
    if (size > 1 && stride <= reach) return true;
    reach += (size - 1) * stride;
  }
  return false;
}

// A plain number becomes a tensor before it is moved.
Term as_tensor(Term x) { return x->is_literal ? cast(x, *x->type) : x; }

}  // namespace

const Primitive kInput = {evaluate_input, nullptr, [](const Node& node, int64_t blocks) {
                            return node.lines.length % blocks == 0 ? Split(0) : std::nullopt;
                          }};
const Primitive kConstant = {evaluate_constant, nullptr,
                             [](const Node&, int64_t blocks) { return blocks == 1 ? Split(0) : std::nullopt; }};
const Primitive kSame = {nullptr,
                         [](Term node, size_t, Term gradient) { return reshape(gradient, node->operands[0]->shape); },
                         [](const Node&, int64_t) { return Split(1); }, true};
const Primitive kView = {evaluate_view, gradient_of_view,
                         [](const Node& node, int64_t blocks) {
                           return Split(keeps_blocks(node.window, node.operands[0]->size(), blocks) ? 1 : 0);
                         },
                         true};

Term input(Graph& graph, std::string name, const Format& type, Shape shape, int64_t stored_rows) {
  Node node{&kInput, {}, std::move(shape), &type};
  node.input = std::move(name);
  node.is_exact = true;
  const Term added = graph.add(std::move(node));
  graph.edit(added).lines = {stored_rows, added->size() / stored_rows};
  return added;
}

Term literal(Graph& graph, double number, const Format& type) {
  const Term term = constant(graph, {number}, type, {});
  graph.edit(term).is_literal = true;
  return term;
}

Term constant(Graph& graph, std::vector<double> numbers, const Format& type, Shape shape) {
  Node node{&kConstant, {}, std::move(shape), &type};
  node.is_exact = std::ranges::all_of(numbers, [grid = format("f32").grid(), &type](double number) {
    return !is_float(type) || grid.round(number) == number;
  });
  node.is_nonnegative = std::ranges::all_of(numbers, [](double number) { return number >= 0; });
  node.numbers = std::move(numbers);
  return graph.add(std::move(node));
}

Term filled_like(Term x, double number) {
  return broadcast(cast(literal(*x->graph, number, format("f32")), *x->type), x->shape);
}

Term detach(Term x) { return x->is_literal ? x : x->graph->add({&kDetach, {x}, x->shape, x->type}); }

Term anew(Term x) { return x->is_exact ? x : x->graph->add({&kAnew, {x}, x->shape, x->type}); }

size_t axis_of(Term x, int64_t axis) {
  if (axis < -x->rank() || axis >= x->rank())
    reject("a tensor of {} has no axis {}", counted(x->rank(), "dimension"), axis);
  return axis < 0 ? axis + x->rank() : axis;
}

Window dense_window(const Shape& shape) {
  Window window{shape, Shape(shape.size())};
  std::exclusive_scan(shape.rbegin(), shape.rend(), window.strides.rbegin(), int64_t{1}, std::multiplies());
  return window;
}

Term view(Term x, Window window) {
  require_fair_size(window.shape);
  if (is_all_of(window, x->size())) return reshape(x, window.shape);
  Node node{&kView, {as_tensor(x)}, window.shape, x->type};
  node.window = std::move(window);
  return x->graph->add(std::move(node));
}

Term place(Term x, Window window, Shape shape) {
  if (is_all_of(window, elements_of(shape))) return reshape(x, shape);
  Node node{may_overlap(window) ? &kPlaceOverlapping : &kPlace, {as_tensor(x)}, std::move(shape), x->type};
  node.window = std::move(window);
  return node.primitive == &kPlace ? x->graph->add(std::move(node)) : x->graph->add_arithmetic(std::move(node));
}

Term reshape(Term x, Shape shape) {
  const Shape asked = shape;
  double known = 1;
  for (const int64_t size : shape) known *= size == -1 ? 1 : static_cast<double>(size);
  if (const auto open = std::ranges::find(shape, -1); open != shape.end() && known >= 1) {
    *open = static_cast<int64_t>(static_cast<double>(x->size()) / known);
    known *= static_cast<double>(*open);
  }
  if (known != static_cast<double>(x->size()))
    reject("{} cannot be reshaped to {}", fmt::join(x->shape, "x"), fmt::join(asked, "x"));
  return shape == x->shape && !x->is_literal ? x : x->graph->add({&kSame, {as_tensor(x)}, std::move(shape), x->type});
}

Term broadcast(Term x, const Shape& shape) {
  if (shape == x->shape) return as_tensor(x);
  const Window own = dense_window(x->shape);
  Window window{shape, Shape(shape.size())};
  for (int64_t i = 1; i <= x->rank(); ++i) {
    const int64_t size = own.shape.end()[-i];
    if (i > std::ssize(shape) || (size != 1 && size != shape.end()[-i]))
      reject("{} does not broadcast to {}", fmt::join(x->shape, "x"), fmt::join(shape, "x"));
    window.strides.end()[-i] = size == 1 ? 0 : own.strides.end()[-i];
  }
  return view(x, window);
}

Term permute(Term x, const Shape& axes) {
  const Window own = dense_window(x->shape);
  Window window;
  std::vector<size_t> used;
  for (const int64_t axis : axes) {
    add_once(used, axis_of(x, axis));
    window.shape.push_back(own.shape[used.back()]);
    window.strides.push_back(own.strides[used.back()]);
  }
  if (used.size() != x->shape.size() || axes.size() != used.size()) reject("a permutation must name each axis once");
  return view(x, window);
}

Term transpose(Term x, int64_t first, int64_t second) {
  Shape axes(x->rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[axis_of(x, first)], axes[axis_of(x, second)]);
  return permute(x, axes);
}

Term flip(Term x, int64_t axis) {
  Window window = dense_window(x->shape);
  int64_t& stride = window.strides[axis_of(x, axis)];
  window.offset = (x->shape[axis_of(x, axis)] - 1) * stride;
  stride = -stride;
  return view(x, window);
}

Window slice_of(const Shape& shape, size_t axis, int64_t start, int64_t stop, int64_t step) {
  if (step < 1) reject("a step must be at least 1");
  const auto held = [size = shape[axis]](int64_t at) { return std::clamp<int64_t>(at < 0 ? at + size : at, 0, size); };
  Window window = dense_window(shape);
  window.offset = held(start) * window.strides[axis];
  window.shape[axis] = (held(stop) - held(start) + step - 1) / step;
  window.strides[axis] *= std::min(step, shape[axis]);
  return window;
}

Term concat(const Terms& parts, int64_t axis) {
  if (parts.empty()) reject("there is nothing to join");
  const size_t along = axis_of(parts[0], axis);
  Shape shape = parts[0]->shape;
  shape[along] = 0;
  for (const Term part : parts) shape[along] += part->shape[axis_of(part, static_cast<int64_t>(along))];
  require_fair_size(shape);
  Term whole = nullptr;
  int64_t start = 0;
  for (const Term part : parts) {
    const Window window = slice_of(shape, along, start, start + part->shape[along], 1);
    if (window.shape != part->shape)
      reject("{} and {} cannot be joined", fmt::join(parts[0]->shape, "x"), fmt::join(part->shape, "x"));
    const Term placed = place(cast(part, promoted(parts)), window, shape);
    whole = whole == nullptr ? placed : applied("overlay", {whole, placed});
    start += part->shape[along];
  }
  return whole;
}

Term pad(Term x, const Shape& amounts, double value) {
  if (amounts.size() % 2 != 0) reject("padding takes two numbers for each axis");
  Term inside = filled_like(x, 1);
  for (size_t i = 0; i < amounts.size(); i += 2) {
    const size_t axis = axis_of(x, -1 - static_cast<int64_t>(i / 2));
    const auto [before, after] = std::pair(amounts[i], amounts[i + 1]);
    for (Term* part : {&x, &inside}) {
      const Shape& old = (*part)->shape;
      *part = view(*part, slice_of(old, axis, std::max<int64_t>(-before, 0),
                                   std::max<int64_t>(old[axis] + std::min<int64_t>(after, 0), 0), 1));
      Shape shape = (*part)->shape;
      const int64_t start = std::max<int64_t>(before, 0);
      const int64_t stop = start + shape[axis];
      shape[axis] = stop + std::max<int64_t>(after, 0);
      require_fair_size(shape);
      *part = place(*part, slice_of(shape, axis, start, stop, 1), shape);
    }
  }
  return value == 0
             ? x
             : applied("where", {inside, x, literal(*x->graph, value, is_float(*x->type) ? format("f32") : *x->type)});
}

Term gather(Term x, Term index, int64_t axis) {
  const size_t along = axis_of(x, axis);
  if (is_float(*index->type) || index->rank() != x->rank())
    reject("an index needs integers, in as many dimensions as its tensor");
  Shape shape = x->shape;
  shape[along] = index->shape[along];
  Node node{&kGather, {x, broadcast(index, shape)}, shape, x->type};
  node.lines = {x->shape[along], elements_of(std::span(shape).subspan(along + 1))};
  node.scale = static_cast<double>(shape[along]);
  return x->graph->add(std::move(node));
}

}  // namespace normcheck::formula
