#include "reference/passes/methods.h"

#include <ranges>
#include <set>

#include "reference/graph/build.h"
#include "reference/passes/rewrite.h"
#include "support/lists.h"

namespace normcheck::formula {
namespace {

Term source_of(Term term, Terms& moves) {
  const auto has_slack = [](Term one) { return is_call_of(one, "overlay") && is_call_of(one->operands[1], "slack"); };
  for (; is_move(term) || is_call_of(term, "anew") || has_slack(term); term = term->operands[0]) moves.push_back(term);
  return term;
}

// What it is, but for constant factors, and for the moves and casts that are added to `moves`, the last first.
Term core_of(Term term, Terms& moves) {
  const auto is_number = [](Term one) {
    Terms unused;
    return source_of(one, unused)->primitive == Primitive::constant;
  };
  for (term = source_of(term, moves); is_call_of(term, "mul") || is_call_of(term, "div");) {
    if (std::ranges::none_of(term->operands, is_number)) break;
    term = source_of(term->operands[is_number(term->operands[0]) ? 1 : 0], moves);
  }
  return term;
}

Term core_of(Term term) {
  Terms moves;
  return core_of(term, moves);
}

Term moved(Term x, const Terms& moves) {
  for (const Term move : moves | std::views::reverse) {
    x = move->primitive == Primitive::view    ? view(x, move->as<Window>())
        : move->primitive == Primitive::place ? place(x, move->as<Window>(), move->shape)
                                              : reshape(x, move->shape);
  }
  return x;
}

// Of terms that are (x - mean)^2, the difference; else null.
Term deviation_in(Term terms, Terms& moves) {
  const Term square = core_of(terms, moves);
  if (!is_call_of(square, "mul") || core_of(square->operands[0]) != core_of(square->operands[1])) return nullptr;
  const Term deviation = core_of(square->operands[0], moves);
  return is_call_of(deviation, "sub") && core_of(deviation->operands[1])->primitive == Primitive::sum ? deviation
                                                                                                      : nullptr;
}

// Of terms that are (x - mean) times other factors, the same with the mean for the difference; else null.
Term offsets_in(Term terms, int64_t means, int most_factors = 3) {
  if (is_call_of(terms, "sub")) {
    const Term mean = core_of(terms->operands[1]);
    const bool is_centre = mean->primitive == Primitive::sum && mean->as<Axes>().role == SumRole::centre;
    return is_centre && mean->size() == means ? terms->operands[1] : nullptr;
  }
  const bool is_product = is_call_of(terms, "mul") && most_factors > 0;
  const size_t followed = is_product ? 2 : is_move(terms) || is_call_of(terms, "anew") ? 1 : 0;
  for (size_t i = 0; i < followed; ++i) {
    Node copy = *terms;
    copy.operands[i] = offsets_in(terms->operands[i], means, most_factors - (is_product ? 1 : 0));
    if (copy.operands[i] != nullptr) return kept(std::move(copy));
  }
  return nullptr;
}

// The product or the scatter that `term` is but for moves, made anew with the addend as its start; else null.
Term started_with(Term addend, Term term) {
  if (is_call_of(core_of(addend), "doubt") || is_call_of(core_of(addend), "slack")) return nullptr;
  Terms moves;
  Node product = *source_of(term, moves);
  const auto has_inverse = [](Term move) {
    return move->primitive != Primitive::place &&
           (move->primitive != Primitive::view || move->size() <= move->operands[0]->size());
  };
  if ((product.primitive != Primitive::product && product.primitive != Primitive::scatter) ||
      product.operands.size() > 2 || !std::ranges::all_of(moves, has_inverse))
    return nullptr;
  for (const Term move : moves) {
    const Shape& before = move->operands[0]->shape;
    addend = move->primitive == Primitive::view ? place(addend, move->as<Window>(), before) : reshape(addend, before);
  }
  product.operands.push_back(addend);
  Term result = kept(std::move(product));
  for (const Term move : moves | std::views::reverse) {
    Node copy = *move;
    copy.operands[0] = result;
    result = kept(std::move(copy));
  }
  return result;
}

// Kernels of attention, PyTorch's among them, mask their scores by adding minus infinity as often as by choosing it.
bool masks_scores(Term node) {
  const auto is_mask = [](Term one) { return one->primitive == Primitive::constant && number_in(one) == -kInfinity; };
  const auto is_of_scores = [&](size_t mask) {
    return is_mask(core_of(node->operands[mask])) && core_of(node->operands[3 - mask])->primitive == Primitive::product;
  };
  return is_call_of(node, "where") && (is_of_scores(1) || is_of_scores(2));
}

}  // namespace

Terms with_methods(const Terms& targets) {
  std::set<Term> centred;
  for (const Term node : needed_for(targets)) {
    Terms moves;
    if (const Term deviation = node->primitive == Primitive::sum ? deviation_in(node->operands[0], moves) : nullptr)
      centred.insert(core_of(deviation->operands[0]));
  }
  return rewritten(targets, [&](Term old, Node copy) {
    if (masks_scores(old)) return applied("masked", copy.operands);
    if (old->primitive == Primitive::sum) {
      SumRole& role = std::get<Axes>(copy.attribute).role;
      Terms moves;
      if (const Term deviation = deviation_in(copy.operands[0], moves)) {
        role = SumRole::variance;
        copy.operands.push_back(moved(deviation->operands[0], moves));
      } else if (centred.contains(core_of(old->operands[0]))) {
        role = SumRole::centre;
      } else if (is_call_of(core_of(old->operands[0]), "exp")) {
        role = SumRole::exponentials;
      } else if (const Term offsets = offsets_in(copy.operands[0], old->size())) {
        role = SumRole::covariance;
        copy.operands.push_back(offsets);
      }
    }
    for (size_t i = 2; is_call_of(old, "add") && is_float(*old->type) && i-- > 0;) {
      const Term started = started_with(copy.operands[1 - i], copy.operands[i]);
      if (started == nullptr) continue;
      copy.operands[i] = started;
      break;
    }
    return kept(std::move(copy));
  });
}

}  // namespace normcheck::formula
