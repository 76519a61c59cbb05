#include "reference/passes/roundings.h"

#include <map>

#include "reference/description/rounding.h"
#include "reference/graph/build.h"
#include "reference/passes/facts.h"
#include "reference/passes/rewrite.h"
#include "support/lists.h"

namespace normcheck::formula {
namespace {

// Its values have just come from this type, or from one byte.
bool comes_in(Term term, const Format& type) {
  while (is_move(term) && term->type != &type) term = term->operands[0];
  return term->type == &type || term->type->bytes == 1;
}

// The type that a kernel may store the node's result in; null if none.
const Format* storage_of(const Node& node, const Contract& contract, const Format& dtype) {
  const bool rounds = is_16_bits(*node.type) && (contract.steps_rounded || contract.eager);
  if (node.primitive == Primitive::same) return rounds && !comes_in(node.operands[0], *node.type) ? node.type : nullptr;
  if (!is_arithmetic(&node) || !is_float(*node.type)) return nullptr;
  return rounds ? node.type : contract.eager && is_16_bits(dtype) ? &dtype : nullptr;
}

// Factors that come in 16 bits or fewer go to tensor cores, where there are any.
Unit unit_for(const Node& product, const Contract& contract) {
  constexpr int64_t kUsualBits = 24;
  if (!is_float(*product.type)) return {};
  const auto is_narrow = [](Term factor) {
    return comes_in(factor, format("bf16")) || comes_in(factor, format("f16"));
  };
  const bool is_tf32 = contract.tf32 && product.type->bytes == 4;
  const bool has_unit = is_tf32 || is_narrow(product.operands[0]) || is_narrow(product.operands[1]);
  return {contract.sum_bits != Contract::kUnlimited ? contract.sum_bits : has_unit ? kUsualBits : 0, is_tf32};
}

bool takes_off_maximum(Term node) {
  return is_call_of(node, "sub") && is_float(*node->type) &&
         before_moves(node->operands[1])->primitive == Primitive::maximum;
}

// The maximum that is taken off the exponents of sum(exp(x - max)); null for any other node.
Term maximum_in(Term sum) {
  const Term terms = sum->primitive == Primitive::sum ? before_moves(sum->operands[0]) : sum;
  if (terms == sum || !is_call_of(terms, "exp") || !takes_off_maximum(before_moves(terms->operands[0]))) return nullptr;
  const Term maximum = before_moves(before_moves(terms->operands[0])->operands[1]);
  return maximum->size() == sum->size() ? maximum : nullptr;
}

// The same for the logarithm of such a sum.
Term maximum_under(Term node) {
  const Term maximum = is_call_of(node, "log") ? maximum_in(before_moves(node->operands[0])) : nullptr;
  return maximum != nullptr && maximum->size() == node->size() ? maximum : nullptr;
}

// h - log(sum(exp(h))), where h = x - max. No factor follows h that a kernel could multiply out.
bool is_log_softmax(Term node) {
  return is_call_of(node, "sub") && takes_off_maximum(node->operands[0]) &&
         maximum_under(before_moves(node->operands[1])) == before_moves(node->operands[0]->operands[1]);
}

Term with_slack(Term term, Term loss) { return applied("overlay", {term, applied("slack", {loss})}); }

// Rounding keeps order, so it does not matter whether it comes before a move or a choice, or after.
Term before_last_rounding(Term output) {
  std::map<Term, Term> copies;
  const auto unrounded = [&](const auto& self, Term term) -> Term {
    if (is_call_of(term, "encode") && term->type == output->type) return term->operands[0];
    if (!is_float(*term->type) || !only_selects(term)) return term;
    if (copies.contains(term)) return copies[term];
    Node copy = *term;
    for (Term& operand : copy.operands) operand = self(self, operand);
    if (is_call_of(term, "stored") && term->as<Call>().grid == output->type) return copies[term] = copy.operands[0];
    return copies[term] = copy.operands == term->operands ? term : kept(std::move(copy));
  };
  return is_float(*output->type) && output->type->bytes < 4 ? unrounded(unrounded, output) : output;
}

class Rounder {
 public:
  Rounder(const Terms& outputs, const Terms& saved, const Contract& contract, const Format& dtype)
      : saved_(saved),
        contract_(contract),
        dtype_(dtype),
        facts_(facts_of(needed_for(outputs))),
        news_(outputs.front()->graph->nodes().size()) {}

  Term operator()(Term old, const Node& copy) { return news_[old->index] = stored(old, copy, computed(old, copy)); }

 private:
  [[nodiscard]] Term computed(Term old, Node copy) const {
    if (copy.primitive == Primitive::product) {
      const Unit unit = copy.attribute.emplace<Unit>(unit_for(*old, contract_));
      for (size_t i = 0; i < 2 && unit.is_tf32; ++i) copy.operands[i] = marked("tf32", copy.operands[i]);
    }
    // Such a kernel takes the maximum off as it is, and not as a part of something else.
    if (contract_.lse_formed == false)
      return takes_off_maximum(old) ? applied("plain_sub", copy.operands) : kept(std::move(copy));
    if (is_log_softmax(old))
      copy.operands = {shift(old->operands[0], "scaled_sub"), logarithm_of_softmax(old->operands[1])};
    if (is_call_of(old, "div") && maximum_in(before_moves(old->operands[1])) != nullptr)
      copy.operands[1] = divisor_of_softmax(old->operands[1]);
    const Term result = kept(std::move(copy));
    const Term maximum = maximum_under(old);
    if (maximum == nullptr) return result;
    // max + log(sum) may be rounded before it is taken off. That loses half an ulp of the maximum, or the logarithm.
    return with_slack(result, applied("minimum", {roundings_of(maximum, 1, result), applied("abs", {result})}));
  }

  // A log-softmax feels at most three roundings of a logit's size: of max + log(sum), and of two products with log2(e).
  // Counted at x - max, those of the products would come twice, once more through the sum. So x has one, and the
  // logarithm has the others. Its steps are made again, since whatever else uses them needs their usual errors.
  [[nodiscard]] Term logarithm_of_softmax(Term old) const {
    if (takes_off_maximum(old)) return shift(old, "plain_sub");
    Node copy = *old;
    copy.operands = {logarithm_of_softmax(old->operands[0])};
    const Term result = kept(copy);
    const Term maximum = maximum_under(old);
    return stored(old, copy, maximum == nullptr ? result : with_slack(result, roundings_of(maximum, 2, result)));
  }

  // A kernel may take exp(x - lse) for the quotient, so that the roundings of the maximum do not cancel.
  [[nodiscard]] Term divisor_of_softmax(Term old) const {
    if (!is_move(old)) return applied("from_lse", {news_[old->index], like(maximum_in(old), old)});
    Node copy = *old;
    copy.operands = {divisor_of_softmax(old->operands[0])};
    return stored(old, copy, kept(copy));
  }

  [[nodiscard]] Term like(Term old, Term other) const {
    return reshape(cast(news_[old->index], *other->type), other->shape);
  }

  [[nodiscard]] Term shift(Term old, std::string_view function) const {
    return stored(old, *old, applied(function, {news_[old->operands[0]->index], news_[old->operands[1]->index]}));
  }

  [[nodiscard]] Term roundings_of(Term maximum, double count, Term log) const {
    return applied("mul", {applied("abs", {like(maximum, log)}), literal(*log->graph, count * u, format("f32"))});
  }

  [[nodiscard]] Term stored(Term old, const Node& copy, Term result) const {
    const bool is_saved = contains(saved_, old) && is_16_bits(*old->type) && !facts_[old->index].is_exact;
    const Format* storage = is_saved ? old->type : storage_of(copy, contract_, dtype_);
    return storage == nullptr ? result : marked("stored", result, storage);
  }

  const Terms& saved_;
  const Contract& contract_;
  const Format& dtype_;
  std::vector<Facts> facts_;
  Terms news_;
};

}  // namespace

Terms with_roundings(const Terms& outputs, const Terms& saved, const Contract& contract, const Format& dtype) {
  Terms results = rewritten(outputs, Rounder(outputs, saved, contract, dtype));
  std::ranges::transform(results, results.begin(), before_last_rounding);
  return results;
}

}  // namespace normcheck::formula
