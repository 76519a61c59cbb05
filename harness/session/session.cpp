#include "harness/session/session.h"

#include <chrono>
#include <set>

#include "harness/report/progress.h"
#include "harness/run/interrupt.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

// What the order asks of the back end that has no verdict either way; empty if nothing.
std::string unjudged(const Report& report, const Backend& backend, const Order& order, bool every_output) {
  std::map<std::string, bool> decided;
  for (const Result& result : report.judged.results) {
    if (find_named(backend.kernels, result.impl) == nullptr) continue;
    const Problem& problem = result.subject->problem();
    const auto expect = [&](const std::string& what) { decided[what] |= is_decided(result.verdict); };
    expect(backend.name);
    if (!order.dtypes.empty()) expect(fmt::format("{} in {}", backend.name, problem.dtype().name));
    if (!order.ops.empty()) expect(fmt::format("{} for {}", backend.name, problem.op().name));
    if (!every_output) continue;
    if (!order.dtypes.empty())
      expect(fmt::format("{} for {} in {}", result.impl, problem.op().name, problem.dtype().name));
    if (result.verdict != Verdict::unsupported) {
      expect(fmt::format("{} for {} of {} in {}", result.impl, result.output, problem.op().name, problem.dtype().name));
    }
  }
  if (decided.empty()) return backend.name;
  const auto gap = std::find_if(decided.begin(), decided.end(), [](const auto& entry) { return !entry.second; });
  return gap == decided.end() ? "" : gap->first;
}

}  // namespace

void sweep(Report& report, bool shows_progress) {
  const auto start = std::chrono::steady_clock::now();
  const auto with_progress = [&](const char* activity, auto work) {
    if (!shows_progress) return work([](size_t, size_t) {});
    Progress progress(activity);
    return work(std::ref(progress));
  };
  report.judged =
      with_progress("judging", [&](const OnProgress& tell) { return judge_jobs(report.jobs, report.limits, tell); });
  if (report.timings && !was_interrupted()) {
    std::vector<Job> timed;
    std::copy_if(report.jobs.begin(), report.jobs.end(), std::back_inserter(timed), std::mem_fn(&Job::timed));
    report.timings = with_progress(
        "timing", [&](const OnProgress& tell) { return time_jobs(timed, report.limits, report.judged.results, tell); });
  }
  report.complete = !was_interrupted();
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void settle(Report& report, size_t most_examined) {
  for (Result& result : report.judged.results) {
    apply_known_failures(report.known, backend_of(report, result.impl).version, result);
  }
  if (report.timings) copy_verdicts(report.judged.results, *report.timings);
  report.sort();
  report.failures = distinct_failures(report.judged.results, report.backends, report.limits, most_examined);
}

Conclusion conclude(const Report& report, const Order& order, bool every_output) {
  const std::vector<Result>& results = report.judged.results;
  Conclusion end = {kPassed, "PASSED"};
  for (const Backend& backend : report.backends) {
    const std::string gap =
        order.impls.empty() && order.library.empty() ? "" : unjudged(report, backend, order, every_output);
    if (!gap.empty()) end = {kBadInput, "NOTHING WAS JUDGED of " + gap};
  }
  if (std::none_of(results.begin(), results.end(), [](const Result& one) { return is_decided(one.verdict); })) {
    end = {kBadInput, "NOTHING WAS JUDGED"};
  }
  if (!report.failures.empty()) end = {kFailed, "FAILED"};
  if (!report.complete) end = {std::max(end.status, kFailed), "INCOMPLETE: the run was interrupted"};
  return end;
}

}  // namespace normcheck
