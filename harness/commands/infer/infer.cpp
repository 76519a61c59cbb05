#include "harness/commands/infer/infer.h"

#include <set>

#include "harness/commands/sweep/sweep.h"
#include "harness/diagnosis/prober.h"
#include "harness/judge/element.h"
#include "harness/run/plan.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/terminal.h"
#include "support/text.h"

namespace normcheck {
namespace {

// The fields that bear on any case that has passed. How sums are ordered comes last, since it gains most from the rest.
std::vector<Tightening> tightenings(const std::vector<Result>& results) {
  std::vector<Tightening> steps;
  for (const Result& result : results) {
    const Problem& problem = result.test_case->problem();
    const Operator& op = problem.op();
    if (result.verdict != Verdict::pass) continue;
    for (const Tightening& step : op.tightenings ? op.tightenings(problem) : std::vector<Tightening>())
      add_once(steps, step);
    for (const auto rounding : op.open_roundings ? op.open_roundings(problem) : OpenRoundings())
      add_once(steps, tightening_of(rounding));
  }
  std::ranges::stable_sort(steps, {}, [](const Tightening& step) {
    return step == batch_depth_tightening() ? 2 : step == depth_tightening() ? 1 : 0;
  });
  return steps;
}

class Tightener {
 public:
  // Each of `dtypes` must be judged.
  Tightener(std::vector<KernelInfo> kernels, std::vector<std::string> dtypes, const Limits& limits)
      : kernels_(std::move(kernels)), dtypes_(std::move(dtypes)), limits_(limits) {}

  // Takes on what the failures advise. Returns whether the kernels then pass.
  bool follow_advice(const std::vector<Case>& cases, DeclarationText& added) {
    for (int round = 0; round < 3; ++round) {
      Sweep sweep = judged(cases, {""}, true);
      settle(sweep, 3);
      if (sweep.failures.empty()) return conclude(save(sweep)).status == kPassed;
      DeclarationText advice;
      for (const Failure& failure : sweep.failures) {
        if (advice == DeclarationText()) advice = failure.advice.guess;
      }
      if (advice == DeclarationText()) return false;
      added = added.with(advice);
      for (KernelInfo& kernel : kernels_) kernel.declare(advice);
    }
    return false;
  }

  std::string tightest(const std::vector<Case>& cases) {
    const Sweep base = judged(cases, {""}, false);
    std::map<std::pair<std::string, std::string>, double> scores;
    for (const Result& result : base.judged.results) scores[{result.test_case->id(), result.output}] = result.score;
    std::string fields;
    for (const Tightening& alternatives : tightenings(base.judged.results)) {
      Tightening contracts;
      for (const std::string& alternative : alternatives)
        contracts.push_back(fmt::format("{},{}", fields, alternative));
      // Half of the bound stays spare, so that other inputs raise no alarm.
      std::set<std::string> missed;
      const Sweep sweep = judged(cases, contracts, true);
      for (const Result& result : sweep.judged.results) {
        const double allowed = std::max(0.5, 1.05 * scores[{result.test_case->id(), result.output}]);
        const bool in_16_bits = result.test_case->problem().dtype().bytes == 2;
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
    const Sweep sweep = judged(cases, {fields}, false);
    return std::none_of(sweep.judged.results.begin(), sweep.judged.results.end(),
                        [](const Result& one) { return is_failure(one.verdict); });
  }

  [[nodiscard]] std::string contract_with(const std::string& fields) const {
    std::string all;
    for (const KernelInfo& kernel : kernels_) all += kernel.declared.text.contract + ",";
    return Contract::parse(all + fields).text();
  }

  [[nodiscard]] const std::vector<KernelInfo>& kernels() const { return kernels_; }

 private:
  // A copy of the kernels for each of the additions to their contract, which is also its name.
  [[nodiscard]] Sweep judged(std::vector<Case> cases, const std::vector<std::string>& additions, bool once) const {
    Sweep sweep{.options = {.dtypes = dtypes_}, .cases = std::move(cases), .backends = {{}}, .limits = limits_};
    for (const std::string& fields : additions) {
      for (KernelInfo kernel : kernels_) {
        kernel.name = fields;
        kernel.runs_once = once;
        if (!fields.empty()) kernel.declare({.contract = contract_with(fields)});
        sweep.backends[0].kernels.push_back(std::move(kernel));
      }
    }
    sweep.jobs = plan_jobs(sweep.cases, sweep.backends, 0, false);
    run_sweep(sweep, false);
    if (was_interrupted()) reject("it was interrupted");
    return sweep;
  }

  std::vector<KernelInfo> kernels_;
  std::vector<std::string> dtypes_;
  Limits limits_;
};

// The cases as they are fitted to the kernels, less those on which any has a known failure.
std::vector<Case> without_known_failures(std::vector<Case> cases, const std::vector<KernelInfo>& kernels,
                                         const Sweep& whole) {
  const Backend& backend = whole.backend_of(kernels.front().name);
  const auto is_of_it = [&](const KnownFailure& record) {
    return (!record.is_stock || backend.is_stock()) && std::ranges::any_of(kernels, [&](const KernelInfo& one) {
             return record.concerns(one.name, find_operator(one.op));
           });
  };
  if (std::ranges::none_of(whole.known, is_of_it)) return cases;
  Sweep sweep{.cases = std::move(cases), .backends = {backend}, .known = whole.known, .limits = whole.limits};
  sweep.backends[0].kernels = kernels;
  sweep.jobs = plan_jobs(sweep.cases, sweep.backends, 0, false);
  run_sweep(sweep, false);
  settle(sweep, 0);
  std::set<std::string> excused;
  for (const Result& result : sweep.judged.results) {
    if (result.verdict == Verdict::known) excused.insert(result.test_case->id());
  }
  std::erase_if(sweep.cases, [&](const Case& one) { return excused.contains(one.id()); });
  return sweep.cases;
}

Inference infer_one(const std::vector<KernelInfo>& kernels, const Sweep& whole, const std::vector<Case>& confirming) {
  const RunOptions& options = whole.options;
  Inference inference{kernels.front().name, forward_pass(find_operator(kernels.front().op)).name};
  inference.warnings = whole.warnings;
  std::vector<std::string> ops;
  for (const KernelInfo& kernel : kernels) add_once(ops, kernel.op);
  Suite few = load_suite("infer");
  add_formula_cases(few, "infer", ops);
  std::vector<Case> searched = few.cases;
  std::erase_if(searched, [&](const Case& one) {
    return !options.dtypes.empty() && !contains(options.dtypes, one.problem().dtype().name);
  });
  searched = without_known_failures(searched, kernels, whole);
  std::vector<Case> all = searched;
  add_new_cases(all, without_known_failures(confirming, kernels, whole));

  std::vector<std::string> dtypes = options.dtypes;
  std::erase_if(dtypes, [&](const std::string& dtype) { return !contains(find_operator(inference.op).dtypes, dtype); });
  Tightener tightener(kernels, dtypes, whole.limits);
  DeclarationText added;
  if (tightener.follow_advice(all, added)) {
    std::string fields = tightener.tightest(searched);
    if (!tightener.holds(all, fields)) fields = tightener.tightest(all);
    inference.declaration = added.with({.contract = tightener.contract_with(fields)});
  }
  // With the advice that explains its tensors, but not with an eps, which is to be measured.
  Prober prober(whole.limits);
  for (KernelInfo kernel : tightener.kernels()) {
    if (kernel.op != inference.op) continue;
    const Operator& op = find_operator(kernel.op);
    for (const auto& [name, value] : Declaration::parse(added, op).built_in) {
      if (find_named(op.options, name)->kind != Option::Kind::number) continue;
      const Settings& own = std::ranges::find(kernels, kernel.op, &KernelInfo::op)->declared.built_in;
      kernel.declared.built_in.erase(name);
      if (own.contains(name)) kernel.declared.built_in[name] = own.at(name);
    }
    for (const std::string& dtype : options.dtypes.empty() ? op.dtypes : options.dtypes) {
      if (!contains(op.dtypes, dtype)) continue;
      inference.by_dtype.emplace_back(dtype, prober.observe(kernel, {Problem::example(op, dtype), InputKind(), 1}));
    }
  }
  return inference;
}

}  // namespace

std::vector<Inference> infer(const RunOptions& options, size_t most) {
  const Sweep sweep = prepare(options);
  const std::vector<Case> confirming = suite_of(sweep.options).cases;
  std::map<std::pair<std::string, const Operator*>, std::vector<KernelInfo>> families;
  for (const Backend& backend : sweep.backends) {
    for (const KernelInfo& kernel : backend.kernels) {
      if (options.ops.empty() || contains(options.ops, kernel.op))
        families[{kernel.name, &forward_pass(find_operator(kernel.op))}].push_back(kernel);
    }
  }
  std::vector<Inference> inferences;
  inferences.reserve(families.size());
  for (const auto& entry : families) {
    if (inferences.size() < most) inferences.push_back(infer_one(entry.second, sweep, confirming));
  }
  return inferences;
}

std::string describe(const Inference& inference) {
  // Dtypes that agree share a line.
  Table table;
  for (const char* topic : {"statistics", "divisor", "eps", "variance", "rounding"}) {
    std::map<std::string, std::vector<std::string>> dtypes;
    for (const auto& [dtype, seen] : inference.by_dtype) {
      for (const auto& [about, text] : seen) {
        if (about == topic) dtypes[text].push_back(dtype);
      }
    }
    for (const auto& [text, names] : dtypes) table.push_back({topic, join(names, ","), text});
  }
  const std::string last = inference.declaration
                               ? "declare: " + inference.declaration->as_keywords()
                               : "it meets no contract; a run shows where it fails, or that nothing can be judged";
  std::string text = fmt::format("{}  {}\n{}  {}\n", inference.impl, inference.op, aligned(table, 3, "  "), last);
  for (const std::string& warning : inference.warnings) text += "WARN  " + warning + "\n";
  return printable(text);
}

}  // namespace normcheck
