#include "reference/bounds/elementwise.h"

#include <cfloat>

#include "support/vectorized.h"

namespace normcheck::formula {
namespace {

// Masks add and multiply exactly, so that (1 - mask) times a huge number is not blurred.
NORMCHECK_VECTORIZED void spare_masks(const double* a, const double* b, double* __restrict own, int64_t size) {
  for (int64_t i = 0; i < size; ++i) own[i] = ((a[i] == 0) | (a[i] == 1)) & ((b[i] == 0) | (b[i] == 1)) ? 0 : own[i];
}

}  // namespace

Elementwise::Elementwise(const Site& site)
    : site_(site),
      function_(*site.node.as<Call>().function),
      grid_(site.node.as<Call>().grid),
      is_integer_(!is_float(*site.node.type) && function_.kind == Function::Kind::arithmetic) {
  rounds_ = (function_.kind <= Function::Kind::real && !is_integer_) || function_.may_lose;
  if (function_.ulps != nullptr)
    more_ulps_ = static_cast<double>(site.contract.*function_.ulps - Contract().*function_.ulps);
  if (function_.arity != 2) return;
  const Facts& a = site.facts_of(site.node.operands[0]);
  const Facts& b = site.facts_of(site.node.operands[1]);
  const Term taken = before_moves(site.node.operands[1]);
  is_centring_ =
      function_.name == "sub" && taken->primitive == Primitive::sum && taken->as<Axes>().role == SumRole::centre;
  const bool has_constant = a.is_constant || b.is_constant;
  const bool are_exact = a.is_exact && b.is_exact;
  may_meet_masks_ =
      function_.kind == Function::Kind::arithmetic && (function_.name == "mul" ? are_exact && &a != &b : has_constant);
  may_be_regrouped_ = (function_.name == "mul" || function_.name == "div") && !has_constant && !are_exact;
}

Arguments Elementwise::arguments_of(const Operands& operands, int64_t size) const {
  return {{operands[0].data, operands[1].data, operands[2].data}, size, grid_};
}

void Elementwise::compute(const Operands& operands, const Run& result, int64_t size) const {
  function_.value(arguments_of(operands, size), result[kValue]);
}

NORMCHECK_VECTORIZED void Elementwise::linearize(const Operands& operands, const double* results, int64_t size,
                                                 Terms& terms) const {
  double* own = terms.own.data();
  function_.linearize(arguments_of(operands, size), results, {{terms.slopes[0].data(), terms.slopes[1].data()}, own});
  // A subnormal result may be flushed, and one that is not finite is right as it is.
  const double flushed = function_.kind <= Function::Kind::real ? kFlush : 0;
  for (int64_t i = 0; i < size && rounds_; ++i) own[i] = is_finite(results[i]) ? own[i] + flushed : 0;
  if (may_meet_masks_) spare_masks(operands[0].data, operands[1].data, own, size);
  for (int64_t i = 0; i < size && more_ulps_ != 0; ++i) own[i] += coarser_by(results[i]);
  // Integers are exact, as far as a double holds them.
  for (int64_t i = 0; i < size && is_integer_; ++i) own[i] = std::abs(results[i]) < 0x1p53 ? 0 : kNaN;
  // So are positions and the like, such as i / 2, where f32 holds the result.
  if (!site_.facts_of(&site_.node).is_constant ||
      (function_.kind != Function::Kind::arithmetic && function_.name != "div"))
    return;
  for (int64_t i = 0; i < size; ++i) {
    const bool is_held = std::abs(results[i]) < FLT_MAX && static_cast<float>(results[i]) == results[i];
    own[i] = is_held && operands[0].error_at(i) == 0 && operands[1].error_at(i) == 0 ? 0 : own[i];
  }
}

void Elementwise::screen(const Operands& operands, const Run& result, int64_t size) const {
  const auto spreads_of = [&](size_t k) {
    const bool has_any = k < function_.arity && operands[k].has_errors();
    return has_any ? Spreads<const double>{operands[k][kWorst], operands[k][kVariance]} : Spreads<const double>{};
  };
  const size_t first = function_.first_value();
  function_.screen(arguments_of(operands, size), {spreads_of(first), spreads_of(first + 1)}, result[kValue],
                   {result[kWorst], result[kVariance]});
  for (int plane = kWorst; plane <= kVariance && may_meet_masks_; ++plane)
    spare_masks(operands[0].data, operands[1].data, result[plane], size);
  for (int64_t i = 0; i < size && more_ulps_ != 0; ++i) {
    const double more = coarser_by(result[kValue][i]);
    result[kWorst][i] += more;
    result[kVariance][i] += more > 0 ? more * more / 3 : 0;
  }
}

bool Elementwise::is_sure(const Operands& operands, Run result, int64_t size) const {
  Terms terms;
  linearize(operands, result[kValue], size, terms);
  const auto is_number = [](double value) { return !std::isnan(value); };
  return function_.name != "masked" && std::count(terms.own.begin(), terms.own.begin() + size, 0) == size &&
         (function_.kind == Function::Kind::choice || std::all_of(result[kValue], result[kValue] + size, is_number));
}

}  // namespace normcheck::formula
