#include "harness/diagnosis/explanations/hypothesis.h"

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::map<const Operator*, Explanations> of_formulas;

}  // namespace

const Explanations& explanations() {
  static const Explanations all = [] {
    Explanations table = input_explanations() + rounding_explanations() + gradient_explanations() +
                         statistics_explanations() + softmax_explanations();
    std::stable_partition(table.begin(), table.end(), [](const Explanation& one) { return !one.loose; });
    return table;
  }();
  return all;
}

const Explanations& explanations_for(const Operator& op) {
  if (!op.variants) return explanations();
  const auto [entry, is_new] = of_formulas.try_emplace(&op);
  for (const Variant& variant : is_new ? op.variants() : std::vector<Variant>()) {
    Explanation& explanation =
        entry->second.emplace_back(Explanation{variant.text, variant.text, {}, false, variant.remedy});
    for (const auto& [reference, contract] : variant.ways) {
      explanation.hypotheses.push_back(
          variant.is_imitation ? Hypothesis{.contract = contract, .imitation = reference, .only_imitates = true}
                               : Hypothesis{.reference = reference});
    }
    for (const Noise& noise : variant.noises)
      explanation.hypotheses.push_back({.contract = noise.contract, .noise = noise, .foils = variant.foils});
  }
  if (is_new) entry->second = entry->second + generic_explanations();
  return entry->second;
}

bool suits(const Explanation& explanation, bool may_be_gpu) {
  return may_be_gpu || explanation.remedy.contract != "tf32";
}

void forget_explanations(const Operator& op) { of_formulas.erase(&op); }

Explanations applying_if(bool (*applies)(const Problem&, std::string_view output), Explanations table) {
  for (Explanation& explanation : table) {
    for (Hypothesis& hypothesis : explanation.hypotheses)
      hypothesis.applies = [applies, own = hypothesis.applies](const Problem& problem, std::string_view output) {
        return applies(problem, output) && own(problem, output);
      };
  }
  return table;
}

Hypothesis with_habit(const std::string& contract, bool spares_gradients) {
  return {.contract = contract, .imitation = [=](const Problem& problem, const Contract& admitting, Inputs& inputs) {
            if (!problem.op().imitation) reject("{} has no imitation", problem.op().name);
            return problem.op().imitation(spares_gradients)(problem, admitting, inputs);
          }};
}

Hypothesis with_input(std::string_view tensor, const std::function<double(double)>& change) {
  return {.input = [=](const CallTensors&, std::string_view name, int64_t, std::span<double> values) {
    if (name == tensor) std::transform(values.begin(), values.end(), values.begin(), change);
  }};
}

Hypothesis with_option(const std::string& option, const std::string& value) { return {.options = {{option, value}}}; }

Hypothesis with_output(std::vector<std::string_view> outputs,
                       const std::function<void(const CallTensors&, PredictedRow&)>& change) {
  return {.output = [=, outputs = std::move(outputs)](const CallTensors& call, PredictedRow& predicted) {
    if (contains(outputs, call.output.name)) change(call, predicted);
  }};
}

std::vector<std::function<int64_t(int64_t)>> short_counts() {
  std::vector<std::function<int64_t(int64_t)>> counts = {[](int64_t n) { return n > 1 ? n - 1 : n; }};
  for (int64_t block = 2; block <= 4096; block *= 2) {
    counts.emplace_back([=](int64_t n) { return n / block * block; });
    counts.emplace_back([=](int64_t n) { return n < block ? n : n / block * block; });
  }
  for (int64_t most = 1024; most <= 65536; most *= 2) counts.emplace_back([=](int64_t n) { return std::min(n, most); });
  return counts;
}

}  // namespace normcheck
