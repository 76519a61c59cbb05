// Sums, maxima and scans.
#include <numeric>

#include "reference/graph/build.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

// Makes the axes neighbours if they are not, and adds the node that runs along them.
Term along(Primitive primitive, Term x, const Shape& axes, double divisor = 0) {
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
    return permute(along(primitive, permute(x, order), last, divisor), back);
  }
  using enum Primitive;
  const bool is_integer = primitive == argmax || (!is_float(*x->type) && primitive != maximum);
  Node node{primitive, {x}, x->shape, is_integer ? &format("i64") : x->type};
  node.attribute = Axes{static_cast<size_t>(chosen.front()), chosen.size(), divisor};
  if (contains(std::array{sum, maximum, argmax}, primitive)) std::fill_n(node.shape.begin() + chosen.front(), count, 1);
  return x->graph->add(std::move(node));
}

}  // namespace

Term sum(Term x, const Shape& axes) { return along(Primitive::sum, x, axes); }

Term mean(Term x, const Shape& axes, double correction) {
  double count = 1;
  for (const int64_t axis : axes) count *= static_cast<double>(x->shape[axis_of(x, axis)]);
  count -= correction;
  if (count <= 0) reject("a mean would divide by {}", count);
  return along(Primitive::sum, is_float(*x->type) ? x : cast(x, format("f32")), axes, count);
}

Term maximum(Term x, const Shape& axes) { return along(Primitive::maximum, x, axes); }
Term argmax(Term x, const Shape& axes) { return along(Primitive::argmax, x, axes); }
Term winner(Term x, const Shape& axes) { return along(Primitive::winner, x, axes); }
Term cumsum(Term x, int64_t axis) { return along(Primitive::cumsum, x, {axis}); }
Term cumprod(Term x, int64_t axis) { return along(Primitive::cumprod, x, {axis}); }

Lines lines_in(std::span<const int64_t> shape, const Axes& axes) {
  return {elements_of(shape.first(axes.first)), elements_of(shape.subspan(axes.first, axes.count)),
          elements_of(shape.subspan(axes.first + axes.count))};
}

}  // namespace normcheck::formula
