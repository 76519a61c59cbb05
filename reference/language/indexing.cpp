#include "reference/language/indexing.h"

namespace normcheck::formula {

Term with_slice_replaced(const Bound& call) {
  const Window window = call.slice();
  const Term part = broadcast(cast(call["part"].tensor(), *call.x()->type), window.shape);
  return applied(
      "where", {place(filled_like(part, 1), window, call.x()->shape), place(part, window, call.x()->shape), call.x()});
}

Term taken_slices(const Bound& call) {
  const Shape& shape = call.x()->shape;
  const auto axis = static_cast<ptrdiff_t>(axis_of(call.x(), call.integer("axis")));
  const Shape before(shape.begin(), shape.begin() + axis);
  const Term lines = reshape(call.x(), {elements_of(before), shape[axis], -1});
  return reshape(gather(lines, reshape(call.tensor("index"), {1, -1, 1}), 1),
                 before + call.tensor("index")->shape + Shape(shape.begin() + axis + 1, shape.end()));
}

Term scattered_into(const Bound& call, Primitive how) {
  const Term x = call.x();
  const auto spread = [&](Term source) {
    return scattered(how, source, call.tensor("index"), call.integer("axis"), x->shape);
  };
  const Term values = spread(cast(call["source"].tensor(), *x->type));
  if (how == Primitive::scatter) return cast(applied("add", {x, values}), *x->type);
  return cast(applied("where", {spread(constant(call.scope.graph, {1}, boolean(), {})), values, x}), *x->type);
}

Term with_slices(const Bound& call, Primitive how) {
  const Shape& shape = call.x()->shape;
  const auto axis = static_cast<ptrdiff_t>(axis_of(call.x(), call.integer("axis")));
  const Shape before(shape.begin(), shape.begin() + axis);
  const Shape after(shape.begin() + axis + 1, shape.end());
  const Term index = call.tensor("index");
  const auto in_lines = [&](Term x, int64_t length) {
    return Argument{reshape(x, {elements_of(before), length, elements_of(after)})};
  };
  const Term source = broadcast(cast(call["source"].tensor(), *call.x()->type), before + index->shape + after);
  const Names lines = {{"x", in_lines(call.x(), shape[axis])},
                       {"index", {reshape(index, {1, index->size(), 1})}},
                       {"source", in_lines(source, index->size())},
                       {"axis", {literal(call.scope.graph, 1, format("i64"))}}};
  return reshape(scattered_into({call.scope, lines}, how), shape);
}

Term strided_view(const Bound& call) {
  const auto [shape, windows] =
      windows_for({{call.integers("shape"), call.integers("strides"), call.integer("offset")}}, call.x()->size());
  Term& whole = call.scope.reshaped[{call.x(), shape}];
  if (whole == nullptr) whole = reshape(call.x(), shape);
  return view(whole, windows.front());
}

Term overwritten(const Bound& call) {
  Terms parts = call.tensors("parts");
  const Shape offsets = call.integers("offsets");
  if (parts.empty() || parts.size() != offsets.size()) reject("it takes some parts, and an offset for each");
  std::vector<Layout> layouts;
  for (Term& part : parts) {
    part = cast(part, *call.x()->type);
    if (part->size() == 0) reject("a part is empty");
    layouts.push_back({part->shape, call.integers("strides"), offsets[layouts.size()]});
  }
  auto [shape, windows] = windows_for(layouts, call.x()->size());
  for (const Window& window : windows) {
    if (may_overlap(window) || repeats(window)) reject("the elements of a part must each have their own place");
  }
  return reshape(patched(reshape(call.x(), shape), parts, std::move(windows)), call.x()->shape);
}

}  // namespace normcheck::formula
