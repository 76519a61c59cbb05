#include "harness/commands/audit/audit.h"

#include "harness/commands/audit/diagnoses.h"
#include "harness/diagnosis/causes/table.h"
#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

// The specimens of one back end.
struct SpecimenSet {
  std::string name;
  std::string source;  // as --impl takes it
  std::string plain;   // the specimen that the usual checks must pass, where they are to have caught a fault
  std::string suite;
  int named_in_ten;
};

std::vector<SpecimenSet> specimen_sets() {
  const std::filesystem::path folder = program_folder() / "specimens";
  return {{"specimens", folder / "specimens.so", "sound/plain", "quick", 9},
          {"torch_specimens", fmt::format("python:{}:kernels", (folder / "pytorch/torch_specimens.py").string()),
           "sound/plain.torch", "jit", 6}};
}

std::string cause_named_by(const Failure& failure) {
  if (!failure.advice.sure.accumulates.empty()) return "adds_to_output";
  const Causes& table = causes_for(failure.smallest.test_case->problem().op());
  const Cause* cause = find_named(table, failure.likely_cause);
  if (cause != nullptr && (cause->is_vague || !cause->kind.empty()))
    return cause->kind;  // one that only describes the errors has none, and is no answer
  if (failure.was_examined) return failure.likely_cause;
  std::string name = failure.smallest.cause;
  std::replace_if(name.begin(), name.end(), [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return name;
}

// The few large cases would take most of the time, so each comes in one round of eight.
Suite reseeded(const Sweep& sweep, int64_t round) {
  constexpr uint64_t kFirstFreshSeed = 1000;
  Suite drawn{.name = sweep.suite};
  for (size_t i = 0; i < sweep.cases.size(); ++i) {
    const Case& model = sweep.cases[i];
    if (model.elements() > 1 << 14 && (i + round) % 8 != 0) continue;
    drawn.cases.emplace_back(model.problem(), model.inputs(), kFirstFreshSeed + round * sweep.cases.size() + i,
                             model.saved());
  }
  return drawn;
}

class AuditTally {
 public:
  void add(const Sweep& sweep, const SpecimenSet& set) {
    std::map<std::pair<const Case*, std::string_view>, uint32_t> plain;
    for (const Result& result : sweep.judged.results) {
      if (result.impl != set.name + "/" + set.plain || result.verdict == Verdict::unsupported) continue;
      plain[{result.test_case, result.output}] = result.alarms;
      ++audit_.verdicts;
      audit_.undecided += result.verdict == Verdict::undecided ? 1 : 0;
    }
    std::map<std::pair<AuditRow*, const Case*>, uint32_t> by_case;
    for (const Result& result : sweep.judged.results) {
      if (result.verdict == Verdict::unsupported) continue;
      AuditRow& row = row_for(result.impl);
      row.named_in_ten = set.named_in_ten;
      row.is_judged =
          row.is_judged || is_failure(result.verdict) ||
          (result.verdict == Verdict::pass && result.has_compared && result.test_case->problem().rows() > 0);
      const uint32_t usual = result.alarms & ~(row.is_faulty ? plain[{result.test_case, result.output}] : 0);
      by_case[{&row, result.test_case}] |= usual << 1 | (is_failure(result.verdict) ? 1 : 0);
      if (result.score <= row.score || !is_decided(result.verdict)) continue;
      std::tie(row.worst_case, row.worst_output, row.score) =
          std::tie(result.test_case->id(), result.output, result.score);
    }
    for (const auto& [key, bits] : by_case) count(*key.first, *key.second, bits);
  }

  // `alone` is as AuditOptions has it.
  void diagnose(const Sweep& sweep, int64_t alone) {
    const std::vector<Piece> pieces = pieces_of(sweep.judged.results, alone);
    const std::vector<std::vector<Failure>> failures = failures_of(pieces, sweep);
    for (size_t i = 0; i < pieces.size(); ++i) {
      for (const Failure& failure : failures[i]) add_advice(failure);
      if (pieces[i].is_whole) add_causes(failures[i]);
    }
  }

  // A name that selected nothing with a case gets a row, which says so.
  Audit finish(const std::vector<std::string>& named) {
    for (const std::string& name : named) {
      const auto is_of_it = [&](const auto& entry) { return entry.first.starts_with(name.substr(0, name.find('*'))); };
      if (name.find('/') != std::string::npos && std::ranges::none_of(rows_, is_of_it)) row_for(name);
    }
    for (const auto& entry : rows_) audit_.rows.push_back(entry.second);
    return audit_;
  }

 private:
  void add_advice(const Failure& failure) {
    if (failure.advice.sure != DeclarationText())
      add_once(row_for(failure.smallest.impl).advice, failure.advice.sure.as_keywords());
  }

  void add_causes(const std::vector<Failure>& failures) {
    std::map<std::pair<AuditRow*, std::string>, int64_t> cases_by_cause;
    for (const Failure& failure : failures) {
      AuditRow& row = row_for(failure.smallest.impl);
      cases_by_cause[{&row, cause_named_by(failure)}] += failure.count;
    }
    std::multimap<int64_t, std::pair<AuditRow*, std::string>, std::greater<>> ranked;
    for (const auto& [key, cases] : cases_by_cause) ranked.emplace(cases, key);
    for (const auto& [cases, key] : ranked) {
      if (!key.second.empty()) add_once(key.first->named, key.second);
    }
  }

  AuditRow& row_for(const std::string& kernel) {
    const std::string impl = specimen_of(kernel);
    const auto [place, is_new] = rows_.try_emplace(impl);
    AuditRow& row = place->second;
    if (!is_new) return row;
    row.specimen = impl.substr(impl.find('/') + 1);
    row.is_faulty = row.specimen.starts_with("faulty/");
    if (row.is_faulty) row.planted = split(split(row.specimen, '/').back(), '.').front();
    return row;
  }

  static void count(AuditRow& row, const Case& test_case, uint32_t bits) {
    const bool is_randn = test_case.inputs().text() == "normal" && !test_case.problem().sets("dy");  // the option
    ++row.cases;
    row.randn_cases += is_randn ? 1 : 0;
    for (size_t i = 0; i < row.on_ours.size(); ++i) {
      row.on_ours[i] += bits >> i & 1;
      row.on_randn[i] += is_randn ? bits >> i & 1 : 0;
    }
  }

  Audit audit_;
  std::map<std::string, AuditRow> rows_;
};

void audit_set(Sweep whole, const SpecimenSet& set, const AuditOptions& how, AuditTally& tally) {
  const auto add = [&](Sweep sweep) {
    for (KernelInfo& kernel : sweep.backends.front().kernels) {
      kernel.runs_once = how.seeds > 0;
      kernel.may_be_on_gpu = !kernel.host.empty();  // so that TF32 may be offered too
    }
    sweep.limits.compares = how.seeds == 0;
    run_sweep(sweep, true);
    settle(sweep, 0);
    tally.add(sweep, set);
    tally.diagnose(sweep, how.alone);
  };
  if (how.seeds == 0) return add(std::move(whole));
  for (int64_t round = 0; round < how.seeds; ++round) add(prepare(whole.options, reseeded(whole, round)));
}

}  // namespace

bool AuditRow::is_named() const {
  const auto is_true = [causes = split(planted, '+')](const std::string& one) { return contains(causes, one); };
  return planted == "unknown" ? named.empty() : !named.empty() && std::ranges::all_of(named, is_true);
}

bool AuditRow::is_ill_advised() const {
  // What the advice for each planted habit must say.
  static const std::map<std::string, std::vector<std::string>> kHabits = {
      {"adds_to_output", {"accumulates="}},
      {"atomics", {"atomics="}},
      {"eps_ignored", {"eps=1e-5"}},
      {"input_modified", {"overwrites="}},
      {"narrow_gradient", {"llama", "gradient_rounded"}},
      {"narrow_logp", {"logp_rounded"}},
      {"narrow_operands", {"tf32"}},
      {"narrow_softcap", {"eager"}},
      {"narrow_step", {"eager"}},
      {"narrow_xhat", {"xhat_rounded"}},
      {"no_saturation", {"saturate=false"}},
      {"rule_of_deepgemm", {"scale_rule=deepgemm"}},
      {"wrong_constant", {"eps=1e-5"}},
      {"zero_centered_lost", {"zero_centered=false"}}};
  const auto habit = kHabits.find(planted.substr(0, planted.find('+')));
  return !std::ranges::all_of(advice, [&](const std::string& text) {
    const auto is_said = [&](const std::string& part) { return text.find(part) != std::string::npos; };
    return habit != kHabits.end() && std::ranges::any_of(habit->second, is_said);
  });
}

bool Audit::is_clean() const {
  int64_t due = 0;
  int64_t named = 0;
  for (const AuditRow& row : rows) {
    if (!row.is_judged || row.is_faulty != (row.on_ours[0] > 0) || row.is_misnamed()) return false;
    if (row.is_ill_advised()) return false;
    due += row.is_faulty ? row.named_in_ten : 0;
    named += row.is_faulty && row.is_named() ? 1 : 0;
  }
  return !rows.empty() && 10 * named >= due;
}

Audit audit(const RunOptions& options, const AuditOptions& how) {
  const std::vector<SpecimenSet> sets = specimen_sets();
  const auto set_of = [](const std::string& name) { return name.substr(0, name.find('/')); };
  for (const std::string& name : options.impls)
    at("--impl", [&] { require_named(sets, "set of specimens", set_of(name)); });
  AuditTally tally;
  std::string left_out;
  for (const SpecimenSet& set : sets) {
    RunOptions its = options;
    std::erase_if(its.impls, [&](const std::string& name) { return set_of(name) != set.name; });
    if (its.impls.empty() && !options.impls.empty()) continue;
    if (its.impls.empty() || its.impls == std::vector{set.name})
      its.impls = {set.name + "/sound", set.name + (how.seeds == 0 ? "/faulty" : "/sound")};
    its.impls.insert(its.impls.end(), {set.source, set.name + "/" + set.plain});
    if (its.suite.empty()) its.suite = set.suite;
    std::optional<Sweep> sweep;
    try {
      sweep.emplace(prepare(its));
    } catch (const InputError& error) {
      // PyTorch is no requirement, and a suite may be for the other set alone.
      if (!options.impls.empty() || &set == sets.data()) throw;
      left_out += fmt::format("LEFT OUT  {}: {}\n", set.name, error.what());
    }
    if (sweep) audit_set(std::move(*sweep), set, how, tally);
  }
  return changed(tally.finish(options.impls), &Audit::left_out, left_out);
}

}  // namespace normcheck
