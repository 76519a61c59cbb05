// Matrix products, and triangular systems.
#include <fmt/ranges.h>

#include "reference/graph/build.h"
#include "support/input_error.h"

namespace normcheck::formula {
namespace {

Term rows_of(Term x, int64_t first, int64_t end) { return view(x, slice_of(x->shape, x->rank() - 2, first, end, 1)); }
Term columns_of(Term x, int64_t first, int64_t end) {
  return view(x, slice_of(x->shape, x->rank() - 1, first, end, 1));
}

// By halves, so that the sums of a substitution may be taken in any order.
Term solve_lower(Term a, Term b, bool is_unit) {
  const int64_t size = a->shape.back();
  const int64_t half = size / 2;
  if (size <= 1) return applied("div", {b, is_unit ? filled_like(a, 1) : a});
  const Term first = solve_lower(columns_of(rows_of(a, 0, half), 0, half), rows_of(b, 0, half), is_unit);
  const Term below = rows_of(a, half, size);
  const Term rest = applied("sub", {rows_of(b, half, size), matmul(columns_of(below, 0, half), first)});
  return concat({first, solve_lower(columns_of(below, half, size), rest, is_unit)}, -2);
}

}  // namespace

Term matmul(Term a, Term b) {
  if (a->rank() == 0 || b->rank() == 0 || a->shape.back() != b->shape.end()[b->rank() == 1 ? -1 : -2])
    reject("{} and {} cannot be multiplied", fmt::join(a->shape, "x"), fmt::join(b->shape, "x"));
  const int64_t terms = a->shape.back();
  if (b->rank() == 1) return reshape(matmul(a, reshape(b, {terms, 1})), {a->shape.begin(), a->shape.end() - 1});
  if (a->rank() == 1) {
    Shape shape = b->shape;
    shape.erase(shape.end() - 2);
    return reshape(matmul(reshape(a, {1, terms}), b), shape);
  }
  const int64_t cols = b->shape.back();
  Shape batch(std::max(a->rank(), b->rank()) - 2, 1);
  for (const Term term : {a, b}) {
    for (int64_t i = 3; i <= term->rank(); ++i)
      batch.end()[2 - i] = term->shape.end()[-i] == 1 ? batch.end()[2 - i] : term->shape.end()[-i];
  }
  const int64_t rows = a->shape.end()[-2];
  const Format& type = promoted({a, b});
  a = broadcast(cast(a, type), batch + Shape{rows, terms});
  // One matrix for all needs no copies.
  const int64_t count = elements_of(std::span(b->shape).first(b->rank() - 2)) == 1 ? 1 : elements_of(batch);
  b = count == 1 ? cast(b, type) : broadcast(cast(b, type), batch + Shape{terms, cols});
  a = reshape(a, {count, rows * (count == 1 ? elements_of(batch) : 1), terms});
  const Node node{Primitive::product,
                  {a, reshape(b, {count, terms, cols})},
                  {count, a->shape[1], cols},
                  is_float(type) ? &type : &format("i64"),
                  Unit()};
  return reshape(a->graph->add(node), batch + Shape{rows, cols});
}

Term solve_triangular(Term a, Term b, bool is_upper, bool is_unit) {
  if (a->rank() < 2 || b->rank() < 2 || a->shape.back() != a->shape.end()[-2] || a->shape.back() != b->shape.end()[-2])
    reject("{} and {} are no triangular system", fmt::join(a->shape, "x"), fmt::join(b->shape, "x"));
  if (is_upper) return flip(solve_triangular(flip(flip(a, -1), -2), flip(b, -2), false, is_unit), -2);
  const Term x = solve_lower(cast(a, format("f32")), cast(b, format("f32")), is_unit);
  return is_float(promoted({a, b})) ? cast(x, promoted({a, b})) : x;
}

}  // namespace normcheck::formula
