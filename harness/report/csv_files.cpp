#include <set>

#include "harness/report/report.h"
#include "harness/report/rows.h"
#include "harness/timing/copy.h"

namespace normcheck {
namespace {

Subject subject_of(const std::string& impl, const Case& subject) {
  const Problem& problem = subject.problem();
  return {impl, problem.op().name, subject.id(), problem.dtype().name, problem.rows(), problem.cols()};
}

Figure figure_of(const Estimate& estimate) { return {estimate.median, estimate.low, estimate.high}; }

}  // namespace

std::string accuracy_csv(const Report& report) {
  std::set<std::string> inputs;
  std::vector<AccuracyRow> rows;
  rows.reserve(report.judged.results.size());
  for (const Result& result : report.judged.results) {
    const bool measured = !result.digest.empty() && (result.verdict != Verdict::undecided || result.worst.row >= 0);
    const auto shown = [&](double value) { return measured ? value : kNoFigure; };
    rows.push_back({subject_of(result.impl, *result.subject), result.output,
                    *inputs.insert(result.subject->inputs_text()).first, result.verdict, shown(result.score),
                    shown(result.max_ulp), shown(result.max_abs), result.cause, result.contract, result.digest,
                    result.note});
  }
  return accuracy_csv(std::move(rows));
}

std::string speed_csv(const Report& report) {
  std::vector<SpeedRow> rows;
  for (const Timing& timing : report.timings.value()) {
    SpeedRow& row =
        rows.emplace_back(SpeedRow{subject_of(timing.impl, *timing.subject), report.limits.threads, timing.cold});
    row.verdict = timing.verdict;
    row.note = timing.note;
    if (!timing.nanoseconds) continue;
    row.ns = figure_of(*timing.nanoseconds);
    row.vs_copy = figure_of(timing.vs_copy);
    row.gb_per_s = static_cast<double>(bytes_moved(*timing.subject)) / row.ns.median;
    row.copy_ns = timing.copy_nanoseconds;
  }
  return speed_csv(std::move(rows));
}

}  // namespace normcheck
