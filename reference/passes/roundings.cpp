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

// The maximum that is taken off the exponents of log(sum(exp(x - max))); null for any other node.
Term maximum_under(Term node) {
  if (!is_call_of(node, "log")) return nullptr;
  const Term sum = before_moves(node->operands[0]);
  const Term terms = sum->primitive == Primitive::sum ? before_moves(sum->operands[0]) : sum;
  if (terms == sum || !is_call_of(terms, "exp") || !takes_off_maximum(before_moves(terms->operands[0]))) return nullptr;
  const Term maximum = before_moves(before_moves(terms->operands[0])->operands[1]);
  return maximum->size() == node->size() ? maximum : nullptr;
}

// Each h = x - max of a log-softmax, h - log(sum(exp(h))). No factor follows it that a kernel could multiply out.
Terms shifted_logits_among(const Terms& nodes) {
  Terms shifted;
  for (const Term node : nodes) {
    if (is_call_of(node, "sub") && takes_off_maximum(node->operands[0]) &&
        maximum_under(before_moves(node->operands[1])) == before_moves(node->operands[0]->operands[1]))
      shifted.push_back(node->operands[0]);
  }
  return shifted;
}

// max + log(sum) may be rounded before it is taken off. That loses half an ulp of the maximum, or all of the logarithm.
Term with_lse_formed(Term log, Term maximum) {
  const Term size = applied("abs", {reshape(cast(maximum, *log->type), log->shape)});
  const Term lost = applied("mul", {size, literal(*log->graph, u, format("f32"))});
  return applied("overlay", {log, applied("slack", {applied("minimum", {lost, applied("abs", {log})})})});
}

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

}  // namespace

Terms with_roundings(const Terms& outputs, const Terms& saved, const Contract& contract, const Format& dtype) {
  const Terms nodes = needed_for(outputs);
  const std::vector<Facts> facts = facts_of(nodes);
  const Terms shifted_logits = shifted_logits_among(nodes);
  std::map<Term, Term> maxima;  // the new node of each
  Terms results = rewritten(outputs, [&](Term old, Node copy) {
    const bool is_saved = contains(saved, old) && is_16_bits(*old->type) && !facts[old->index].is_exact;
    const Format* storage = is_saved ? old->type : storage_of(copy, contract, dtype);
    if (copy.primitive == Primitive::product) {
      const Unit unit = copy.attribute.emplace<Unit>(unit_for(*old, contract));
      for (size_t i = 0; i < 2 && unit.is_tf32; ++i) copy.operands[i] = marked("tf32", copy.operands[i]);
    }
    // Such a kernel takes the maximum off as it is, and not as a part of something else.
    const bool is_plain = contract.lse_formed == false && takes_off_maximum(old);
    Term result = is_plain                        ? applied("plain_sub", copy.operands)
                  : contains(shifted_logits, old) ? applied("scaled_sub", copy.operands)
                                                  : kept(std::move(copy));
    if (old->primitive == Primitive::maximum) maxima[old] = result;
    if (const Term maximum = contract.lse_formed != false ? maximum_under(old) : nullptr)
      result = with_lse_formed(result, maxima.at(maximum));
    return storage == nullptr ? result : marked("stored", result, storage);
  });
  std::ranges::transform(results, results.begin(), before_last_rounding);
  return results;
}

}  // namespace normcheck::formula
