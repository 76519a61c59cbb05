// Inputs, constants, and all that moves elements without arithmetic.
#include <fmt/ranges.h>

#include <numeric>

#include "reference/graph/build.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

// It has all the elements of a tensor of this shape, in their order.
bool is_all_of(const Window& window, const Shape& shape) {
  int64_t last = -1;
  for (size_t i = 0; i < window.shape.size(); ++i) {
    if (window.shape[i] == 1) continue;
    if (window.steps[i] != 1 || window.axes[i] <= last || window.shape[i] != shape[window.axes[i]]) return false;
    last = window.axes[i];
  }
  return elements_of(window.shape) == elements_of(shape);
}

Term table_of(Graph& graph, std::vector<double> numbers, bool is_literal, const Format& type, Shape shape) {
  const Table table{std::make_shared<std::vector<double>>(std::move(numbers)), is_literal};
  return graph.add({Primitive::constant, {}, std::move(shape), &type, table});
}

}  // namespace

Term input(Graph& graph, Source source, const Format& type, Shape shape) {
  return graph.add({Primitive::input, {}, std::move(shape), &type, std::move(source)});
}

Term literal(Graph& graph, double number, const Format& type) { return table_of(graph, {number}, true, type, {}); }

Term constant(Graph& graph, std::vector<double> numbers, const Format& type, Shape shape) {
  return table_of(graph, std::move(numbers), false, type, std::move(shape));
}

double number_in(Term constant) { return constant->as<Table>().numbers->front(); }

Term as_tensor(Term x) { return is_literal(x) ? cast(x, *x->type) : x; }

Term filled_like(Term x, double number) {
  return broadcast(cast(literal(*x->graph, number, format("f32")), *x->type), x->shape);
}

size_t axis_of(Term x, int64_t axis) {
  if (axis < -x->rank() || axis >= x->rank())
    reject("a tensor of {} has no axis {}", counted(x->rank(), "dimension"), axis);
  return axis < 0 ? axis + x->rank() : axis;
}

Window whole_window(const Shape& shape) {
  Window window{shape, Shape(shape.size()), Shape(shape.size(), 1), Shape(shape.size())};
  std::iota(window.axes.begin(), window.axes.end(), 0);
  return window;
}

Term view(Term x, Window window) {
  require_fair_size(window.shape);
  if (is_all_of(window, x->shape)) return reshape(x, window.shape);
  return x->graph->add({Primitive::view, {as_tensor(x)}, window.shape, x->type, window});
}

Term place(Term x, Window window, Shape shape) {
  if (is_all_of(window, shape)) return reshape(x, shape);
  return x->graph->add({Primitive::place, {as_tensor(x)}, std::move(shape), x->type, std::move(window)});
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
  if (shape == x->shape && !is_literal(x)) return x;
  return x->graph->add({Primitive::same, {as_tensor(x)}, std::move(shape), x->type});
}

Term broadcast(Term x, const Shape& shape) {
  if (shape == x->shape) return as_tensor(x);
  if (x->rank() == 0) x = reshape(x, {1});
  Window window{shape, Shape(shape.size()), Shape(shape.size()), Shape(x->rank())};
  for (int64_t i = 1; i <= x->rank(); ++i) {
    const int64_t size = x->shape.end()[-i];
    if (i > std::ssize(shape) || (size != 1 && size != shape.end()[-i]))
      reject("{} does not broadcast to {}", fmt::join(x->shape, "x"), fmt::join(shape, "x"));
    window.axes.end()[-i] = x->rank() - i;
    window.steps.end()[-i] = size == 1 ? 0 : 1;
  }
  return view(x, window);
}

Term permute(Term x, const Shape& axes) {
  Window window{{}, {}, Shape(x->rank(), 1), Shape(x->rank())};
  for (const int64_t axis : axes) {
    add_once(window.axes, static_cast<int64_t>(axis_of(x, axis)));
    window.shape.push_back(x->shape[window.axes.back()]);
  }
  if (window.axes.size() != x->shape.size() || axes.size() != x->shape.size())
    reject("a permutation must name each axis once");
  return view(x, window);
}

Term transpose(Term x, int64_t first, int64_t second) {
  Shape axes(x->rank());
  std::iota(axes.begin(), axes.end(), 0);
  std::swap(axes[axis_of(x, first)], axes[axis_of(x, second)]);
  return permute(x, axes);
}

Term flip(Term x, int64_t axis) {
  Window window = whole_window(x->shape);
  window.origin[axis_of(x, axis)] = x->shape[axis_of(x, axis)] - 1;
  window.steps[axis_of(x, axis)] = -1;
  return view(x, window);
}

Window slice_of(const Shape& shape, size_t axis, int64_t start, int64_t stop, int64_t step) {
  if (step < 1) reject("a step must be at least 1");
  const auto held = [size = shape[axis]](int64_t at) { return std::clamp<int64_t>(at < 0 ? at + size : at, 0, size); };
  Window window = whole_window(shape);
  window.origin[axis] = held(start);
  window.shape[axis] = (std::max<int64_t>(held(stop) - held(start), 0) + step - 1) / step;
  window.steps[axis] = std::min(step, shape[axis]);
  return window;
}

Term concat(const Terms& parts, int64_t axis) {
  if (parts.empty()) reject("there is nothing to join");
  const size_t along = axis_of(parts[0], axis);
  Shape shape = parts[0]->shape;
  shape[along] = 0;
  for (const Term part : parts) shape[along] += part->shape[axis_of(part, static_cast<int64_t>(along))];
  require_fair_size(shape);
  Node node{Primitive::concat, {}, shape, &promoted(parts), Axes{along}};
  for (const Term part : parts) {
    shape[along] = part->shape[along];
    if (shape != part->shape)
      reject("{} and {} cannot be joined", fmt::join(parts[0]->shape, "x"), fmt::join(part->shape, "x"));
    node.operands.push_back(cast(part, *node.type));
  }
  return parts[0]->graph->add(std::move(node));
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
      // A cut that is longer than the elements goes on into the other side's padding.
      const int64_t size = std::max<int64_t>(old[axis] + before + after, 0);
      const int64_t start = std::clamp<int64_t>(before, 0, size);
      const int64_t stop = start + std::exchange(shape[axis], size);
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
  return x->graph->add({Primitive::gather, {x, broadcast(index, shape)}, shape, x->type, Axes{along}});
}

Term scattered(Primitive how, Term x, Term index, int64_t axis, Shape shape) {
  const size_t along = axis_of(index, axis);
  if (is_float(*index->type) || index->shape.size() != shape.size())
    reject("an index needs integers, in as many dimensions as its tensor");
  Shape sources = shape;
  sources[along] = index->shape[along];
  return x->graph->add(
      {how, {broadcast(x, sources), broadcast(index, sources)}, std::move(shape), x->type, Axes{along}});
}

Term patched(Term x, const Terms& parts, std::vector<Window> windows, bool adds) {
  const Patches patches{std::make_shared<std::vector<Window>>(std::move(windows)), adds};
  return x->graph->add({Primitive::patch, Terms{x} + parts, x->shape, x->type, patches});
}

}  // namespace normcheck::formula
