// Matrix products.
#include <fmt/ranges.h>

#include "reference/graph/build.h"
#include "support/input_error.h"

namespace normcheck::formula {

Term matmul(Term a, Term b) {
  if (a->rank() == 0 || b->rank() == 0 || a->shape.back() != b->shape.end()[b->rank() == 1 ? -1 : -2])
    reject("{} and {} cannot be multiplied", fmt::join(a->shape, "x"), fmt::join(b->shape, "x"));
  if (b->rank() == 1) return reshape(matmul(a, reshape(b, {-1, 1})), {a->shape.begin(), a->shape.end() - 1});
  if (a->rank() == 1) {
    Shape shape = b->shape;
    shape.erase(shape.end() - 2);
    return reshape(matmul(reshape(a, {1, -1}), b), shape);
  }
  const int64_t terms = a->shape.back();
  const int64_t cols = b->shape.back();
  Shape batch(std::max(a->rank(), b->rank()) - 2, 1);
  for (const Term term : {a, b}) {
    for (int64_t i = 3; i <= term->rank(); ++i)
      batch.end()[2 - i] = std::max(batch.end()[2 - i], term->shape.end()[-i]);
  }
  const int64_t rows = a->shape.end()[-2];
  const Format& type = promoted({a, b});
  a = broadcast(cast(a, type), batch + Shape{rows, terms});
  // One matrix for all needs no copies.
  const int64_t count = b->size() == terms * cols ? 1 : elements_of(batch);
  b = count == 1 ? cast(b, type) : broadcast(cast(b, type), batch + Shape{terms, cols});
  a = reshape(a, {count, -1, terms});
  const Node node{Primitive::product,
                  {a, reshape(b, {count, terms, cols})},
                  {count, a->shape[1], cols},
                  is_float(type) ? &type : &format("i64"),
                  Unit()};
  return reshape(a->graph->add(node), batch + Shape{rows, cols});
}

}  // namespace normcheck::formula
