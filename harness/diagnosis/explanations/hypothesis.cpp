#include "harness/diagnosis/explanations/hypothesis.h"

#include <map>

#include "harness/diagnosis/explanations/habits.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

std::map<const Operator*, Explanations> tables;

}  // namespace

bool Hypothesis::applies(const Problem& problem, std::string_view output) const {
  const auto has_form = [&](const Rule& rule) { return problem.op().has_form(problem, rule.pattern); };
  const std::optional<formula::Mutation>& mutation = lines ? lines : imitation;
  return std::ranges::all_of(conditions, [&](const Applies& holds) { return holds(problem, output); }) &&
         (!mutation || mutation->rules.empty() || std::ranges::any_of(mutation->rules, has_form));
}

const Explanations& explanations() {
  static const Explanations all = [] {
    Explanations table = input_explanations() + rounding_explanations() + gradient_explanations() +
                         statistics_explanations() + softmax_explanations();
    std::stable_partition(table.begin(), table.end(), [](const Explanation& one) { return !one.loose; });
    return table + generic_explanations();
  }();
  return all;
}

const Explanations& explanations_for(const Operator& op) {
  if (!op.has_plain_lines) return explanations();
  const auto [entry, is_new] = tables.try_emplace(&op);
  if (is_new) entry->second = explanations_of_lines(*op.lines, !op.forward.empty()) + explanations();
  return entry->second;
}

const Explanation& explanation_named(const Operator& op, std::string_view name) {
  const Explanations& table = explanations_for(op);
  const auto found = std::ranges::find(table, name, &Explanation::text);
  return found != table.end() ? *found : require_named(table, "explanation", name);
}

bool suits(const Explanation& explanation, bool may_be_gpu) {
  return may_be_gpu || explanation.remedy.contract != "tf32";
}

void forget_explanations(const Operator& op) { tables.erase(&op); }

Hypotheses only_if(const Applies& applies, Hypotheses hypotheses) {
  for (Hypothesis& hypothesis : hypotheses) hypothesis.conditions.insert(hypothesis.conditions.begin(), applies);
  return hypotheses;
}

Explanations only_if(const Applies& applies, Explanations table) {
  for (Explanation& explanation : table) explanation.hypotheses = only_if(applies, explanation.hypotheses);
  return table;
}

bool has_no_products(const Problem& problem, std::string_view /*output*/) {
  return !problem.op().lines->mentions(kProducts);
}

bool is_backward(const Problem& problem, std::string_view /*output*/) { return !problem.op().forward.empty(); }

Applies has_tensor(std::string_view name) {
  return
      [=](const Problem& problem, std::string_view) { return contains(names_of(problem.op().tensors(problem)), name); };
}

Hypothesis with_rules(std::vector<Rule> rules) {
  return {.lines = formula::Mutation{.kind = formula::Mutation::Kind::rules, .rules = std::move(rules)}};
}

Hypothesis with_values(std::vector<Rule> rules) {
  return {.lines = formula::Mutation{.kind = formula::Mutation::Kind::rules_by_hand, .rules = std::move(rules)}};
}

Hypothesis with_habit(const std::string& field, const std::string& contract, bool spares_gradients) {
  return {
      .contract = contract,
      .imitation = formula::Mutation{.makes_roundings = true, .spares_gradients = spares_gradients},
      .conditions = {[=](const Problem& problem, std::string_view) { return problem.op().lines->mentions(field); }}};
}

Hypothesis with_input(std::string_view tensor, const std::function<double(double)>& change) {
  return {.input =
              [=](const CallTensors&, std::string_view name, int64_t, std::span<double> values) {
                if (name == tensor) std::transform(values.begin(), values.end(), values.begin(), change);
              },
          .conditions = {has_tensor(tensor)}};
}

Hypothesis with_option(const std::string& option, const std::string& value) { return {.options = {{option, value}}}; }

Hypothesis with_output(std::vector<std::string_view> outputs,
                       const std::function<void(const CallTensors&, PredictedRow&)>& change) {
  return {.output = change, .conditions = {[outputs = std::move(outputs)](const Problem&, std::string_view output) {
                              return contains(outputs, output);
                            }}};
}

int64_t ShortCount::of(int64_t n) const {
  if (most > 0) return std::min(n, most);
  return takes_one && n < std::max<int64_t>(block, 2) ? n : block == 1 ? n - 1 : n / block * block;
}

std::string ShortCount::taken_of(std::string_view terms) const {
  const std::string count = most > 0     ? std::to_string(most)
                            : block == 1 ? "n - 1"
                                         : fmt::format("n // {0} * {0}", block);
  return fmt::format("where(arange(n) < {} | n < {}, {}, 0)", count, takes_one ? std::max<int64_t>(block, 2) : 0,
                     terms);
}

std::vector<ShortCount> short_counts() {
  std::vector<ShortCount> counts = {{1, true}};
  for (int64_t block = 2; block <= 4096; block *= 2) counts.insert(counts.end(), {{block, false}, {block, true}});
  for (int64_t most = 1024; most <= 65536; most *= 2) counts.push_back({.most = most});
  return counts;
}

}  // namespace normcheck
