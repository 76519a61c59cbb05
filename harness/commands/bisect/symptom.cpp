#include "harness/commands/bisect/symptom.h"

#include <cmath>
#include <numeric>

#include "harness/results/history/night.h"
#include "harness/results/history/statistics.h"
#include "harness/run/timing/estimate.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

// How far one result has come from the good end's. None if it does not tell.
std::optional<double> step_to_failure(const Pair<AccuracyRow>& pair) {
  const auto [before, after] = pair;
  if (before != nullptr && is_failure(before->verdict)) return std::nullopt;
  const bool passed_before = before != nullptr && before->verdict == Verdict::pass;
  // A case that the good end does not take may be refused until the commit that brings the fault.
  if (passed_before && !is_decided(after->verdict)) return std::nullopt;
  return is_failure(after->verdict) || (passed_before && after->verdict == Verdict::known) ? 1 : 0;
}

std::optional<double> step_in_bits(const Pair<AccuracyRow>& pair) {
  const auto [before, after] = pair;
  if (before == nullptr || before->digest.empty()) return std::nullopt;
  if (!after->digest.empty()) return has_other_bits(pair) ? 1 : 0;
  return is_failure(after->verdict) ? std::optional(1.0) : std::nullopt;  // a crash leaves no bits at all
}

std::optional<double> step_in_error(const Pair<AccuracyRow>& pair) {
  const auto [before, after] = pair;
  if (before == nullptr || before->verdict != Verdict::pass || !is_decided(after->verdict)) return std::nullopt;
  return after->verdict == Verdict::pass ? error_growth(pair) : kNoFigure;  // a fault hides the loss
}

}  // namespace

bool shows(const Finding& finding, Symptom symptom) {
  const Change change = finding.change;
  switch (symptom) {
    case Symptom::fail: return change == Change::newly_failing;
    case Symptom::accuracy: return change == Change::less_accurate;
    case Symptom::speed: return change == Change::slower;
    default:
      return change == Change::bits_changed || change == Change::less_accurate || change == Change::more_accurate ||
             (change == Change::newly_failing && finding.is_in_both);
  }
}

std::optional<Finding> slight_loss(const SavedRun& good, const SavedRun& bad) {
  const Night first = night_of(good);
  const std::map<Measure, Measurement> before(first.measurements.begin(), first.measurements.end());
  std::pair<double, Measure> most = {kLeastDrift, {}};
  for (const auto& [measure, measurement] : night_of(bad).measurements) {
    if (!measure.is_time() && before.contains(measure))
      most = std::max(most, {measurement.value / before.at(measure).value, measure});
  }
  const Measure& of = most.second;
  std::multimap<double, std::string_view, std::greater<>> risen;
  for_each_pair(good.accuracy, bad.accuracy, [&](const Pair<AccuracyRow>& pair) {
    const AccuracyRow* row = pair.after;
    if (row == nullptr || row->impl != of.impl || row->op != of.op || row->dtype != of.dtype ||
        row->output != of.output)
      return;
    if (const double growth = step_in_error(pair).value_or(0); growth > 0) risen.emplace(growth, row->id);
  });
  if (risen.empty()) return std::nullopt;
  Finding finding{Change::less_accurate, of.impl, of.op, of.dtype};
  finding.outputs = {of.output};
  for (const auto& entry : risen) finding.cases.emplace_back(entry.second);
  return finding;
}

Reproducer::Reproducer(Symptom symptom, const Finding& finding)
    : symptom(symptom), impl(finding.impl), outputs_(finding.outputs) {
  constexpr std::array<size_t, 4> kMostCases = {8, 40, 3, 40};
  const size_t all = finding.cases.size();
  const size_t count = std::min(all, kMostCases[static_cast<size_t>(symptom)]);
  // The very clearest losses are partly luck, which any reordering would undo. So those come from the clearer half.
  // Failures are taken in turn, since a later commit may add wider ones; bits from cases of every size.
  const size_t pool = symptom == Symptom::accuracy ? all / 2 : symptom == Symptom::bits ? all : count;
  for (size_t i = 0; i < count; ++i) cases.push_back(finding.cases[i * std::max(pool, count) / count]);
}

bool Reproducer::concerns(const RowKey& row) const { return row.impl == impl && contains(cases, row.id); }

bool Reproducer::concerns(const AccuracyRow& row) const {
  return concerns(static_cast<const RowKey&>(row)) && (outputs_.empty() || contains(outputs_, row.output));
}

std::vector<double> Reproducer::steps_in_results(const SavedRun& good, const SavedRun& run) const {
  const auto step_of = symptom == Symptom::fail   ? step_to_failure
                       : symptom == Symptom::bits ? step_in_bits
                                                  : step_in_error;
  std::vector<double> steps;
  for_each_pair(good.accuracy, run.accuracy, [&](const Pair<AccuracyRow>& pair) {
    if (pair.after == nullptr || !concerns(*pair.after)) return;
    if (const std::optional<double> step = step_of(pair)) steps.push_back(*step);
  });
  return steps;
}

std::vector<double> Reproducer::steps_in_time(const SavedRun& good, const SavedRun& run) const {
  std::vector<Pair<SpeedRow>> pairs;
  for_each_pair(good.speed, run.speed, [&](const Pair<SpeedRow>& pair) {
    if (pair.before == nullptr || pair.after == nullptr || !concerns(*pair.after)) return;
    if (!std::isnan(pair.before->ns.median + pair.after->ns.median)) pairs.push_back(pair);
  });
  const SpeedJudge judge(pairs);
  std::vector<double> steps(pairs.size());
  std::ranges::transform(pairs, steps.begin(), [&](const Pair<SpeedRow>& pair) { return judge.growth(pair); });
  return steps;
}

std::optional<double> Reproducer::distance(const SavedRun& good, const SavedRun& run) const {
  const std::vector<double> steps = symptom == Symptom::speed ? steps_in_time(good, run) : steps_in_results(good, run);
  const double mean = std::reduce(steps.begin(), steps.end()) / static_cast<double>(steps.size());
  if (steps.empty() || std::isnan(mean)) return std::nullopt;
  return symptom == Symptom::fail || symptom == Symptom::bits ? std::ceil(mean) : mean;
}

std::string Reproducer::figures(const SavedRun& run) const {
  std::vector<std::string> parts;
  for (const SpeedRow& row : run.speed) {
    if (row.impl != impl || row.id != cases[0]) continue;
    parts.push_back(fmt::format("{} {:.0f} ns, {:.3g} times the copy", row.cold ? "cold" : "warm", row.ns.median,
                                row.vs_copy.median));
  }
  if (!parts.empty()) return join(parts, "; ");
  std::map<Verdict, int> counts;
  std::vector<double> scores;
  std::string cause;
  for (const AccuracyRow& row : run.accuracy) {
    if (!concerns(row)) continue;
    ++counts[row.verdict];
    if (!std::isnan(row.score)) scores.push_back(row.score);
    if (cause.empty() && is_failure(row.verdict)) cause = row.cause;
  }
  for (const auto& [verdict, count] : counts) parts.push_back(fmt::format("{} {}", count, name_of(verdict)));
  std::string text = join(parts, ", ") + (cause.empty() ? "" : " (" + cause + ")");
  if (!scores.empty())
    text += fmt::format("; median score {:.3g}, worst {:.3g}", median(scores), std::ranges::max(scores));
  return text;
}

}  // namespace normcheck
