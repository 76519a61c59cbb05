#include "harness/infer/infer.h"

#include <set>

#include "harness/diagnosis/interrogator.h"
#include "harness/judge/element.h"
#include "harness/report/layout.h"
#include "harness/run/interrupt.h"
#include "harness/run/plan.h"
#include "harness/session/session.h"

#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

using Texts = std::vector<std::string>;

// Each entry has alternatives, the tightest first.
std::vector<Texts> tightenings(const std::vector<KernelInfo>& kernels, const std::vector<Result>& results) {
  const auto any_case = [&](auto holds) {
    return std::any_of(results.begin(), results.end(),
                       [&](const Result& one) { return one.verdict == Verdict::pass && holds(one); });
  };
  const Operator& op = find_operator(kernels.front().op);
  const bool is_norm = find_named(op.options, "eps") != nullptr;
  const bool is_softmax = op.name.starts_with("log_softmax") || op.name.starts_with("cross_entropy");
  const bool narrow = any_case([](const Result& one) { return one.subject->problem().dtype().bytes == 2; });
  std::vector<Texts> steps;
  if (is_norm && !op.name.starts_with("rms_norm")) steps = {{"welford=false"}, {"shifted=false"}};
  if (is_norm && narrow) steps.push_back({"xhat_rounded=false", "xhat_rounded=true"});
  if (is_softmax) steps = {{"online=false"}, {"lse_formed=false"}};
  if (is_softmax && narrow) steps.push_back({"logp_rounded=false"});
  for (const auto& [field, habit] : {std::pair("residual_rounded", &Contract::residual_rounded),
                                     {"gamma_rounded", &Contract::gamma_rounded},
                                     {"y_rounded", &Contract::y_rounded}}) {
    const auto hangs_on_it = [habit = habit](const Result& one) {
      const Problem& problem = one.subject->problem();
      return problem.op().forks != nullptr && contains(problem.op().forks(problem), habit);
    };
    if (any_case(hangs_on_it)) steps.push_back({fmt::format("{}=false", field), fmt::format("{}=true", field)});
  }
  if (is_norm || is_softmax)
    steps.push_back(
        {"depth=16", "depth=32", "depth=64", "depth=256", "lanes=64", "lanes=32", "lanes=16", "lanes=8", "lanes=4"});
  if (any_case([](const Result& one) { return one.output == "dgamma" || one.output == "loss"; }))
    steps.push_back({"batch_depth=64", "batch_depth=1024"});
  return steps;
}

class Tightener {
 public:
  Tightener(std::vector<KernelInfo> kernels, const Limits& limits) : kernels_(std::move(kernels)), limits_(limits) {}

  // Takes on what the failures advise. Returns whether the kernels then pass.
  bool settle_habits(const std::vector<Case>& cases, Declaration& added) {
    for (int round = 0; round < 3; ++round) {
      Report report = judged(cases, {""}, true);
      settle(report, 3);
      if (report.failures.empty()) return is_judged(report);
      Declaration advice;
      for (const Failure& failure : report.failures) {
        if (failure.advice != Declaration() && advice == Declaration()) advice = failure.advice;
      }
      if (advice == Declaration()) return false;
      added = added.with(advice);
      for (KernelInfo& kernel : kernels_)
        kernel.declared = kernel.declared.with(advice.checked(find_operator(kernel.op), {&find_operator(kernel.op)}));
    }
    return false;
  }

  std::string tightest(const std::vector<Case>& cases) {
    const Report base = judged(cases, {""}, false);
    std::map<std::pair<std::string, std::string>, double> scores;
    for (const Result& result : base.judged.results) scores[{result.subject->id(), result.output}] = result.score;
    std::string fields;
    for (const Texts& alternatives : tightenings(kernels_, base.judged.results)) {
      Texts contracts;
      for (const std::string& alternative : alternatives)
        contracts.push_back(fmt::format("{},{}", fields, alternative));
      // Half of the bound stays spare, so that other inputs raise no alarm.
      std::set<std::string> missed;
      const Report report = judged(cases, contracts, true);
      for (const Result& result : report.judged.results) {
        const double allowed = std::max(0.5, 1.05 * scores[{result.subject->id(), result.output}]);
        const bool in_16_bits = result.subject->problem().dtype().bytes == 2;
        if (is_failure(result.verdict) || (result.score > allowed && !in_16_bits)) missed.insert(result.impl);
      }
      const auto met = std::find_if(contracts.begin(), contracts.end(),
                                    [&](const std::string& one) { return !missed.contains(one); });
      if (met != contracts.end()) fields = *met;
    }
    const auto noted = [&](std::string_view note) {
      return std::any_of(base.judged.results.begin(), base.judged.results.end(),
                         [&](const Result& one) { return one.note == note; });
    };
    if (!noted(cause::kBitsDiffer))
      fields += noted(cause::kBatchMatters) ? ",repeatable=true" : ",repeatable=true,batch_invariant=true";
    return fields;
  }

  bool holds(const std::vector<Case>& cases, const std::string& fields) {
    const Report report = judged(cases, {fields}, false);
    return std::none_of(report.judged.results.begin(), report.judged.results.end(),
                        [](const Result& one) { return is_failure(one.verdict); });
  }

  [[nodiscard]] std::string contract_with(const std::string& fields) const {
    std::string all;
    for (const KernelInfo& kernel : kernels_) all += kernel.declared.contract + ",";
    return Contract::parse(all + fields).text();
  }

  [[nodiscard]] const std::vector<KernelInfo>& kernels() const { return kernels_; }

 private:
  static bool is_judged(const Report& report) {
    return std::any_of(report.judged.results.begin(), report.judged.results.end(),
                       [](const Result& one) { return one.verdict == Verdict::pass; });
  }

  // A copy of the kernels for each of the additions to their contract, which is also its name.
  [[nodiscard]] Report judged(std::vector<Case> cases, const Texts& additions, bool once) const {
    Report report{.cases = std::move(cases), .backends = {{}}, .limits = limits_};
    for (const std::string& fields : additions) {
      for (KernelInfo kernel : kernels_) {
        kernel.name = fields;
        kernel.runs_once = once;
        kernel.declared.contract = fields.empty() ? kernel.declared.contract : contract_with(fields);
        report.backends[0].kernels.push_back(std::move(kernel));
      }
    }
    report.jobs = plan_jobs(report.cases, report.backends, 0, false);
    sweep(report, false);
    if (was_interrupted()) reject("it was interrupted");
    return report;
  }

  std::vector<KernelInfo> kernels_;
  Limits limits_;
};

Inference infer_one(const std::vector<KernelInfo>& kernels, const Order& order, const std::vector<Case>& confirming,
                    const Limits& limits) {
  Inference inference{kernels.front().name, forward_pass(find_operator(kernels.front().op)).name};
  std::vector<Case> searched = load_suite("infer").cases;
  std::erase_if(searched, [&](const Case& one) {
    return !order.dtypes.empty() && !contains(order.dtypes, one.problem().dtype().name);
  });
  std::vector<Case> all = searched;
  add_new_cases(all, confirming);

  Tightener tightener(kernels, limits);
  Declaration added;
  if (tightener.settle_habits(all, added)) {
    std::string fields = tightener.tightest(searched);
    if (!tightener.holds(all, fields)) fields = tightener.tightest(all);
    inference.declaration = added.with({.contract = tightener.contract_with(fields)});
  }
  // With the habits that explain its tensors, but not with an eps, which is to be measured.
  Interrogator interrogator(limits);
  for (KernelInfo kernel : tightener.kernels()) {
    if (kernel.op != inference.op) continue;
    if (added.options.find("zero_centered") == std::string::npos)
      kernel.declared.options = kernels.front().declared.options;
    for (const std::string& dtype : order.dtypes.empty() ? find_operator(kernel.op).dtypes : order.dtypes) {
      if (!contains(find_operator(kernel.op).dtypes, dtype)) continue;
      inference.by_dtype.emplace_back(
          dtype, interrogator.observe(kernel, Case::parse(fmt::format("{}/{}/1x1", kernel.op, dtype))));
    }
  }
  return inference;
}

}  // namespace

std::vector<Inference> infer(const Order& order, size_t most) {
  const Report report = prepare(order);
  const std::vector<Case> confirming = suite_of(order).cases;
  std::map<std::pair<std::string, const Operator*>, std::vector<KernelInfo>> families;
  for (const Backend& backend : report.backends) {
    for (const KernelInfo& kernel : backend.kernels) {
      if (order.ops.empty() || contains(order.ops, kernel.op))
        families[{kernel.name, &forward_pass(find_operator(kernel.op))}].push_back(kernel);
    }
  }
  std::vector<Inference> inferences;
  inferences.reserve(families.size());
  for (const auto& entry : families) {
    if (inferences.size() < most) inferences.push_back(infer_one(entry.second, order, confirming, report.limits));
  }
  return inferences;
}

std::string describe(const Inference& inference) {
  // Dtypes that agree share a line.
  std::vector<std::vector<std::string>> table;
  for (const char* topic : {"statistics", "divisor", "eps", "variance", "rounding"}) {
    std::map<std::string, Texts> dtypes;
    for (const auto& [dtype, seen] : inference.by_dtype) {
      for (const auto& [about, text] : seen) {
        if (about == topic) dtypes[text].push_back(dtype);
      }
    }
    for (const auto& [text, names] : dtypes) table.push_back({topic, join(names, ","), text});
  }
  const std::string last = inference.declaration
                               ? "declare: " + declaration_text(*inference.declaration)
                               : "it meets no contract; a run shows where it fails, or that nothing can be judged";
  return printable(fmt::format("{}  {}\n{}  {}\n", inference.impl, inference.op, aligned(table, 3, "  "), last));
}

}  // namespace normcheck
