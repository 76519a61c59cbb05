#include "harness/diagnosis/causes/table.h"

#include <map>

#include "harness/diagnosis/causes/habits.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

std::map<const Operator*, Causes> tables;

}  // namespace

bool Mutation::applies(const Problem& problem, std::string_view output) const {
  const auto has_form = [&](const Rule& rule) { return problem.op().has_form(problem, rule.pattern); };
  const std::optional<formula::Mutation>& changed_lines = lines ? lines : imitation;
  return std::ranges::all_of(conditions, [&](const Applies& holds) { return holds(problem, output); }) &&
         (!changed_lines || changed_lines->rules.empty() || std::ranges::any_of(changed_lines->rules, has_form));
}

const Causes& causes() {
  static const Causes all = [] {
    Causes table = input_causes() + rounding_causes() + gradient_causes() + statistics_causes() + softmax_causes();
    std::stable_partition(table.begin(), table.end(), [](const Cause& one) { return !one.loose; });
    return table + generic_causes();
  }();
  return all;
}

const Causes& causes_for(const Operator& op) {
  if (!op.lines->quotes_lines) return causes();
  const auto [entry, is_new] = tables.try_emplace(&op);
  if (is_new) entry->second = causes_of_lines(*op.lines, !op.forward.empty()) + causes();
  return entry->second;
}

const Cause& cause_named(const Operator& op, std::string_view name) {
  const Causes& table = causes_for(op);
  const auto found = std::ranges::find(table, name, &Cause::text);
  return found != table.end() ? *found : require_named(table, "cause", name);
}

bool suits(const Cause& cause, bool may_be_gpu) { return may_be_gpu || cause.remedy.contract != "tf32"; }

void forget_causes(const Operator& op) { tables.erase(&op); }

Mutations only_if(const Applies& applies, Mutations mutations) {
  for (Mutation& mutation : mutations) mutation.conditions.insert(mutation.conditions.begin(), applies);
  return mutations;
}

Causes only_if(const Applies& applies, Causes table) {
  for (Cause& cause : table) cause.mutations = only_if(applies, cause.mutations);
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

Mutation with_rules(std::vector<Rule> rules) {
  return {.lines = formula::Mutation{.kind = formula::Mutation::Kind::rules, .rules = std::move(rules)}};
}

Mutation with_values(std::vector<Rule> rules) {
  return {.lines = formula::Mutation{.kind = formula::Mutation::Kind::rules_by_hand, .rules = std::move(rules)}};
}

Mutation with_habit(const std::string& field, const std::string& contract, bool spares_gradients) {
  return {
      .contract = contract,
      .imitation = formula::Mutation{.makes_roundings = true, .spares_gradients = spares_gradients},
      .conditions = {[=](const Problem& problem, std::string_view) { return problem.op().lines->mentions(field); }}};
}

Mutation with_input(std::string_view tensor, const std::function<double(double)>& change) {
  return {.input =
              [=](const CallTensors&, std::string_view name, int64_t, std::span<double> values) {
                if (name == tensor) std::transform(values.begin(), values.end(), values.begin(), change);
              },
          .conditions = {has_tensor(tensor)}};
}

Mutation with_option(const std::string& option, const std::string& value) { return {.options = {{option, value}}}; }

Mutation with_output(std::vector<std::string_view> outputs,
                     const std::function<void(const CallTensors&, PredictedRow&)>& change) {
  return {.output = change, .conditions = {[outputs = std::move(outputs)](const Problem&, std::string_view output) {
                              return contains(outputs, output);
                            }}};
}

int64_t ShortCount::of(int64_t n) const {
  if (most > 0) return std::min(n, most);
  return takes_one && n < std::max<int64_t>(block, 2) ? n : block == 1 ? n - 1 : n / block * block;
}

Applies ShortCount::loses_some_of(int64_t (Problem::*count)() const) const {
  const int64_t kept = most > 0 ? most : takes_one ? block - 1 : 0;
  return [=](const Problem& problem, std::string_view) { return (problem.*count)() > kept; };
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
