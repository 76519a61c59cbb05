// The bits of one type as another, through whole numbers.
#include "reference/graph/build.h"
#include "support/input_error.h"

namespace normcheck::formula {

Term bitcast(Term x, const Format& type) {
  if (x->type == &type) return x;
  const Format& whole = format("i64");
  const auto [from, to] = std::pair(bits_of(*x->type), bits_of(type));
  if (to == 64) reject("a formula's numbers have 53 bits, so nothing can be read as i64");
  const int narrow = std::min(from, to);
  const int64_t parts = std::max(from, to) / narrow;
  if (parts > 1 && (x->rank() == 0 || (to > from && x->shape.back() % parts != 0)))
    reject("the last axis does not hold whole elements of {}", type.name);

  std::vector<double> shifts(parts);
  for (int64_t part = 0; part < parts; ++part) shifts[part] = static_cast<double>(part * narrow);
  const Term by = constant(*x->graph, shifts, whole, {parts});
  const auto low_bits = [&](Term codes) {
    return applied("bit_and", {codes, literal(*x->graph, std::exp2(narrow) - 1, whole)});
  };
  Term codes = is_float(*x->type) ? marked("code_of", x, x->type, &whole) : cast(x, whole);
  Shape shape = x->shape;
  if (from > to) {
    codes = low_bits(applied("shift_right", {reshape(codes, shape + Shape{1}), by}));
    shape.back() *= parts;
  } else if (x->type->lowest < 0 && !is_float(*x->type)) {
    codes = low_bits(codes);
  }
  if (from < to) {
    shape.back() /= parts;
    codes = sum(applied("shift_left", {reshape(codes, shape + Shape{parts}), by}), {-1});
  }
  codes = reshape(codes, shape);
  return is_float(type) ? marked("value_of", codes, &type, &type) : cast(codes, type);
}

}  // namespace normcheck::formula
