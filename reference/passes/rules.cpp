#include "reference/passes/rules.h"

#include "reference/graph/build.h"
#include "reference/passes/rewrite.h"
#include "support/lists.h"

namespace normcheck::formula {
namespace {

bool is_cast(Term term) { return term->primitive == Primitive::same && term->shape == term->operands[0]->shape; }

Term uncast(Term term) {
  while (is_cast(term) && is_float(*term->operands[0]->type)) term = term->operands[0];
  return term;
}

// A pattern does not write out casts, new axes or broadcasts.
Term bare(Term term) {
  const auto is_broadcast = [](Term one) {
    return one->primitive == Primitive::view && one->size() >= one->operands[0]->size() &&
           (repeats(one->as<Window>()) || one->size() == one->operands[0]->size());
  };
  while (term->primitive == Primitive::same || is_broadcast(term) || steers_gradients(term) || is_call_of(term, "anew"))
    term = term->operands[0];
  return term;
}

bool are_one(Term a, Term b) { return a == b || (a->primitive == Primitive::constant && a->attribute == b->attribute); }

// The name that a pattern has for what the node does.
std::string_view function_of(Term node) {
  static const std::map<std::string_view, std::string_view> signs = {
      {"add", "+"}, {"sub", "-"}, {"mul", "*"}, {"div", "/"}};
  if (node->primitive == Primitive::sum) return node->as<Axes>().divisor == 0 ? "sum" : "mean";
  if (node->primitive != Primitive::function) return node->primitive == Primitive::maximum ? "max" : "";
  const std::string_view name = node->as<Call>().function->name;
  return signs.contains(name) ? signs.at(name) : name;
}

// A pattern is a program, so its last instruction is the outermost call, and the last argument comes just before.
struct Match {
  // Takes the instructions that the term accounts for off the pattern's end.
  bool take(std::span<const Instruction>& pattern, Term term) {
    const Instruction& last = pattern.back();
    pattern = pattern.first(pattern.size() - 1);
    if (last.kind == Instruction::Kind::name)
      return are_one(bare(terms.try_emplace(last.text, term).first->second), bare(term));
    if (last.text == "at") {
      place = pattern.back().kind == Instruction::Kind::name ? uncast(term) : bare(term);
      return take(pattern, term);
    }
    const Term node = bare(term);
    if (function_of(node) != last.text) return false;
    if (node->primitive != Primitive::function && reduction == nullptr) reduction = node;
    Terms operands = node->operands;
    return take_all(pattern, operands) ||
           ((last.text == "+" || last.text == "*") && take_all(pattern, {operands[1], operands[0]}));
  }

  // It changes nothing unless all fit.
  bool take_all(std::span<const Instruction>& pattern, const Terms& operands) {
    Match trial = *this;
    std::span<const Instruction> rest = pattern;
    if (!std::all_of(operands.rbegin(), operands.rend(), [&](Term one) { return trial.take(rest, one); })) return false;
    std::tie(*this, pattern) = std::tie(trial, rest);
    return true;
  }

  Term place;  // that is replaced
  Term reduction = nullptr;
  std::map<std::string, Term> terms;
};

// By their places.
std::map<Term, Match> matches_of(const Terms& targets, std::string_view text) {
  std::map<Term, Match> matches;
  for (const Term node : needed_for(targets)) {
    std::span<const Instruction> pattern = parsed_once(text);
    if (node != bare(node) || !is_float(*node->type)) continue;
    if (Match match{node}; match.take(pattern, node)) matches.emplace(match.place, match);
  }
  return matches;
}

Names names_for(const Match& match, const std::map<Term, Term>& news, Graph& graph) {
  const auto whole = [&](auto number) { return Argument{literal(graph, static_cast<double>(number), format("i64"))}; };
  Names names;
  for (const auto& [name, term] : match.terms) {
    // Of a broadcast it takes what is repeated, so that the result is no larger than the place.
    const Term old = bare(term)->size() < term->size() ? bare(term) : uncast(term);
    if (news.contains(old)) names[name] = {cast(news.at(old), format("f32"))};
  }
  if (match.reduction == nullptr) return names;
  const Axes& axes = match.reduction->as<Axes>();
  for (size_t i = 0; i < axes.count; ++i) names["axis"].items.push_back(whole(axes.first + i));
  names["n"] = whole(match.reduction->operands[0]->size() / match.reduction->size());
  return names;
}

}  // namespace

bool has_match(const Terms& targets, std::string_view pattern) { return !matches_of(targets, pattern).empty(); }

Terms with_rules(Scope& scope, Terms targets) {
  for (const auto& [pattern, replacement] : scope.mutation.rules) {
    const std::map<Term, Match> matches = matches_of(targets, pattern);
    if (matches.empty()) continue;
    std::map<Term, Term> news;
    const Terms results = rewritten(targets, [&, &text = replacement](Term old, Node copy) {
      Term& result = news[old] = old->primitive == Primitive::input ? old : kept(std::move(copy));
      if (!matches.contains(old)) return result;
      Names names = names_for(matches.at(old), news, scope.graph);
      names["it"] = {cast(result, format("f32"))};
      const Term other = cast(expand(scope, text, names), *old->type);
      return result = other->size() == old->size() ? reshape(other, old->shape) : broadcast(other, old->shape);
    });
    // A gradient is asked for by the node of its input, so that stays.
    for (size_t i = 0; i < targets.size(); ++i) {
      if (targets[i]->primitive != Primitive::input) targets[i] = results[i];
    }
  }
  return targets;
}

}  // namespace normcheck::formula
