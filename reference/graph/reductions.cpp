// Sums, maxima and scans.
#include <numeric>

#include "reference/graph/build.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

// Makes the axes neighbours if they are not, and adds the node that runs along them.
Term along(Primitive primitive, Term x, const Shape& axes, Axes how = {}, int64_t results = 1) {
  Shape chosen;
  for (const int64_t axis : axes) add_once(chosen, static_cast<int64_t>(axis_of(x, axis)));
  if (chosen.empty() || chosen.size() != axes.size()) reject("name each axis once, and at least one");
  std::ranges::sort(chosen);
  const int64_t count = std::ssize(chosen);
  if (chosen.back() - chosen.front() >= count) {
    Shape moved;
    for (int64_t axis = 0; axis < x->rank(); ++axis) moved.insert(moved.end(), contains(chosen, axis) ? 0 : 1, axis);
    moved = moved + chosen;
    Shape last(count);
    std::iota(last.begin(), last.end(), x->rank() - count);
    Shape back(moved.size());
    for (int64_t i = 0; i < x->rank(); ++i) back[moved[i]] = i;
    return permute(along(primitive, permute(x, moved), last, how, results), back);
  }
  using enum Primitive;
  const bool is_integer = primitive == order || (!is_float(*x->type) && primitive != maximum);
  Node node{primitive, {x}, x->shape, is_integer ? &format("i64") : x->type};
  std::tie(how.first, how.count) = std::pair(chosen.front(), chosen.size());
  node.attribute = how;
  if (contains(std::array{sum, maximum, order}, primitive))
    std::fill_n(node.shape.begin() + chosen.front(), count, results);
  return x->graph->add(std::move(node));
}

}  // namespace

Term sum(Term x, const Shape& axes) { return along(Primitive::sum, x, axes); }

Term mean(Term x, const Shape& axes, double correction) {
  double count = 1;
  for (const int64_t axis : axes) count *= static_cast<double>(x->shape[axis_of(x, axis)]);
  count -= correction;
  if (count <= 0) reject("a mean would divide by {}", count);
  return along(Primitive::sum, is_float(*x->type) ? x : cast(x, format("f32")), axes, {.divisor = count});
}

Term maximum(Term x, const Shape& axes) { return along(Primitive::maximum, x, axes); }
Term winner(Term x, const Shape& axes) { return along(Primitive::winner, x, axes); }
Term cumsum(Term x, int64_t axis) { return along(Primitive::cumsum, x, {axis}); }
Term cumprod(Term x, int64_t axis) { return along(Primitive::cumprod, x, {axis}); }

Term order(Term x, const Shape& axes, int64_t count, Ranking ranking) {
  const int64_t length = axes.size() == 1 ? x->shape[axis_of(x, axes[0])] : 1;
  if (count < 0 || count > length) reject("it cannot take {} of {}", count, counted(length, "element"));
  return along(Primitive::order, x, axes, {.ranking = ranking}, count);
}

Term ranked(Term x, int64_t axis, int64_t count, Ranking ranking) {
  const Term places = order(x, {axis}, count, ranking);
  const Axes axes{.first = axis_of(x, axis), .ranking = ranking};
  return x->graph->add({Primitive::ranked, {x, places}, places->shape, x->type, axes});
}

Lines lines_in(std::span<const int64_t> shape, const Axes& axes) {
  return {elements_of(shape.first(axes.first)), elements_of(shape.subspan(axes.first, axes.count)),
          elements_of(shape.subspan(axes.first + axes.count))};
}

}  // namespace normcheck::formula
