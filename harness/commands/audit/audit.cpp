#include "harness/commands/audit/audit.h"

#include "harness/commands/sweep/sweep.h"
#include "harness/diagnosis/causes/table.h"
#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

constexpr std::string_view kPlain = "specimens/sound/plain";

std::string cause_named_by(const Failure& failure) {
  if (!failure.advice.sure.accumulates.empty()) return "adds_to_output";
  const Causes& table = causes_for(failure.smallest.subject->problem().op());
  if (const Cause* cause = find_named(table, failure.likely_cause); cause != nullptr && !cause->kind.empty())
    return cause->kind;
  if (failure.was_examined) return failure.likely_cause;
  std::string name = failure.smallest.cause;
  std::replace_if(name.begin(), name.end(), [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  return name;
}

// The few large cases would take most of the time, so each comes in one round of eight.
Suite reseeded(const Suite& suite, int64_t round) {
  constexpr uint64_t kFirstFreshSeed = 1000;
  Suite drawn{.name = suite.name};
  for (size_t i = 0; i < suite.cases.size(); ++i) {
    const Case& model = suite.cases[i];
    if (model.elements() > 1 << 14 && (i + round) % 8 != 0) continue;
    drawn.cases.emplace_back(model.problem(), model.inputs(), kFirstFreshSeed + round * suite.cases.size() + i,
                             model.saved());
  }
  return drawn;
}

class AuditTally {
 public:
  void add(const Sweep& sweep) {
    std::map<std::pair<const Case*, std::string_view>, uint32_t> plain;
    for (const Result& result : sweep.judged.results) {
      if (result.impl != kPlain || result.verdict == Verdict::unsupported) continue;
      plain[{result.subject, result.output}] = result.alarms;
      ++audit_.verdicts;
      audit_.undecided += result.verdict == Verdict::undecided ? 1 : 0;
    }
    std::map<std::pair<AuditRow*, const Case*>, uint32_t> by_case;
    for (const Result& result : sweep.judged.results) {
      if (result.verdict == Verdict::unsupported) continue;
      AuditRow& row = row_for(result.impl);
      row.is_judged = row.is_judged || is_failure(result.verdict) ||
                      (result.verdict == Verdict::pass && result.has_compared && result.subject->problem().rows() > 0);
      const uint32_t usual = result.alarms & ~(row.is_faulty ? plain[{result.subject, result.output}] : 0);
      by_case[{&row, result.subject}] |= usual << 1 | (is_failure(result.verdict) ? 1 : 0);
      if (result.score <= row.score || !is_decided(result.verdict)) continue;
      std::tie(row.worst_case, row.worst_output, row.score) =
          std::tie(result.subject->id(), result.output, result.score);
    }
    for (const auto& [key, bits] : by_case) count(*key.first, *key.second, bits);
    add_diagnoses(sweep.failures);
  }

  // A name that selected nothing with a case gets a row, which says so.
  Audit finish(const std::vector<std::string>& named) {
    for (const std::string& name : named) {
      const auto is_of_it = [&](const auto& entry) { return entry.first.starts_with(name.substr(0, name.find('*'))); };
      if (name.starts_with("specimens/") && std::ranges::none_of(rows_, is_of_it)) row_for(name);
    }
    for (const auto& entry : rows_) audit_.rows.push_back(entry.second);
    return audit_;
  }

 private:
  void add_diagnoses(const std::vector<Failure>& failures) {
    std::map<std::pair<AuditRow*, std::string>, int64_t> cases_by_cause;
    for (const Failure& failure : failures) {
      AuditRow& row = row_for(failure.smallest.impl);
      cases_by_cause[{&row, cause_named_by(failure)}] += failure.count;
      if (failure.advice.sure != DeclarationText()) add_once(row.advice, failure.advice.sure.as_keywords());
    }
    std::multimap<int64_t, std::pair<AuditRow*, std::string>, std::greater<>> ranked;
    for (const auto& [key, cases] : cases_by_cause) ranked.emplace(cases, key);
    for (const auto& [cases, key] : ranked) {
      if (!key.second.empty()) add_once(key.first->named, key.second);
    }
  }

  AuditRow& row_for(const std::string& impl) {
    const auto [place, is_new] = rows_.try_emplace(impl);
    AuditRow& row = place->second;
    if (!is_new) return row;
    row.specimen = impl.substr(impl.find('/') + 1);
    row.is_faulty = row.specimen.starts_with("faulty/");
    if (row.is_faulty) row.planted = split(split(row.specimen, '/').back(), '.').front();
    return row;
  }

  static void count(AuditRow& row, const Case& subject, uint32_t bits) {
    const bool is_randn = subject.inputs().text() == "normal" && !subject.problem().sets("dy");  // the option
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

}  // namespace

bool AuditRow::is_ill_advised() const {
  // What the advice for each planted habit must say.
  static const std::map<std::string, std::vector<std::string>> kHabits = {
      {"adds_to_output", {"accumulates="}},
      {"eps_ignored", {"eps=1e-5"}},
      {"input_modified", {"overwrites="}},
      {"narrow_gradient", {"llama", "gradient_rounded"}},
      {"narrow_logp", {"logp_rounded"}},
      {"narrow_softcap", {"eager"}},
      {"narrow_step", {"eager"}},
      {"narrow_xhat", {"xhat_rounded"}},
      {"no_saturation", {"saturate=false"}},
      {"rule_of_deepgemm", {"scale_rule=deepgemm"}},
      {"wrong_constant", {"eps=1e-5"}},
      {"zero_centered_lost", {"zero_centered=false"}}};
  const auto habit = kHabits.find(planted);
  return !std::ranges::all_of(advice, [&](const std::string& text) {
    const auto is_said = [&](const std::string& part) { return text.find(part) != std::string::npos; };
    return habit != kHabits.end() && std::ranges::any_of(habit->second, is_said);
  });
}

bool Audit::is_clean() const {
  int64_t faults = 0;
  int64_t named = 0;
  for (const AuditRow& row : rows) {
    if (!row.is_judged || row.is_faulty != (row.on_ours[0] > 0) || row.is_misnamed()) return false;
    if (row.is_ill_advised()) return false;
    faults += row.is_faulty ? 1 : 0;
    named += row.is_faulty && row.is_named() ? 1 : 0;
  }
  return !rows.empty() && 10 * named >= 9 * faults;
}

Audit audit(RunOptions options, int64_t seeds) {
  if (options.impls.empty()) options.impls = {"specimens/sound", seeds == 0 ? "specimens/faulty" : "specimens/sound"};
  options.impls.insert(options.impls.end(), {program_folder() / "specimens" / "specimens.so", std::string(kPlain)});
  const Suite suite = suite_of(options);
  AuditTally tally;
  for (int64_t round = 0; round < std::max<int64_t>(seeds, 1); ++round) {
    Sweep sweep = prepare(options, seeds == 0 ? suite : reseeded(suite, round));
    for (KernelInfo& kernel : sweep.backends.front().kernels) kernel.runs_once = seeds > 0;
    sweep.limits.compares = seeds == 0;
    run_sweep(sweep, true);
    settle(sweep, SIZE_MAX);
    tally.add(sweep);
  }
  return tally.finish(options.impls);
}

}  // namespace normcheck
