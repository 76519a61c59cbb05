#include "reference/language/mutation.h"

#include "reference/graph/build.h"

namespace normcheck::formula {

Term Mutation::narrowed(Term x) const {
  const bool is_real = is_float(*x->type) && x->type->bytes > 1;
  return is_real ? marked(spares_gradients ? rounding + "_alone" : rounding, x) : x;
}

Term Mutation::as_stored(Term x) const {
  if (!makes_roundings || !is_16_bits(*x->type)) return x;
  return Mutation{.rounding = "as_" + std::string(x->type->name), .spares_gradients = spares_gradients}.narrowed(x);
}

}  // namespace normcheck::formula
