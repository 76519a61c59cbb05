#include "harness/session/session.h"

#include <chrono>
#include <set>

#include "harness/report/progress.h"
#include "harness/run/interrupt.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

// The first thing that the order asks for that has no verdict either way; empty if there is none.
std::string unjudged(const Report& report, const Order& order, bool every_output) {
  const bool names_kernels = !order.impls.empty() || !order.library.empty();
  std::map<std::string, bool> decided;
  for (const std::string& name : order.ops + order.dtypes) decided[name] = false;
  for (size_t i = 0; names_kernels && i < report.backends.size(); ++i) decided[report.backends[i].name] = false;
  for (const Result& result : report.judged.results) {
    const std::string& op = result.subject->problem().op().name;
    const std::string dtype(result.subject->problem().dtype().name);
    const auto expect = [&](const std::string& what) { decided[what] |= is_decided(result.verdict); };
    if (!order.ops.empty()) expect(op);
    if (!order.dtypes.empty()) expect(dtype);
    if (!names_kernels) continue;
    const std::string& backend = backend_of(report, result.impl).name;
    expect(backend);
    if (!order.ops.empty() || !order.dtypes.empty())
      expect(backend + (order.ops.empty() ? "" : " for " + op) + (order.dtypes.empty() ? "" : " in " + dtype));
    if (!every_output || result.verdict == Verdict::unsupported) continue;
    expect(fmt::format("{} for {} of {} in {}", result.impl, result.output, op, dtype));
    // A dtype that it takes in one pass it must take in the other.
    for (const std::string& other : order.ops) {
      if (&forward_pass(find_operator(other)) == &forward_pass(find_operator(op)))
        decided[fmt::format("{} for {} in {}", backend, other, dtype)] |= other == op && is_decided(result.verdict);
    }
  }
  // One that names a back end says more.
  std::string gap;
  for (const auto& [what, is] : decided) {
    if (!is && (gap.empty() || contains(order.ops + order.dtypes, gap))) gap = what;
  }
  return gap;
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
    const Backend& backend = backend_of(report, result.impl);
    const bool is_ours = backend.given_as.empty() && backend.kernels.front().host != kThisProcess;
    apply_known_failures(report.known, backend.version, is_ours, result);
  }
  if (report.timings) copy_verdicts(report.judged.results, *report.timings);
  report.sort();
  report.failures = distinct_failures(report.judged.results, report.backends, report.limits, most_examined);
}

Conclusion conclude(const Report& report, const Order& order, bool every_output) {
  const std::vector<Result>& results = report.judged.results;
  Conclusion end = {kPassed, "PASSED"};
  if (const std::string gap = unjudged(report, order, every_output); !gap.empty())
    end = {kBadInput, "NOTHING WAS JUDGED of " + gap};
  if (std::none_of(results.begin(), results.end(), [](const Result& one) { return is_decided(one.verdict); })) {
    end = {kBadInput, "NOTHING WAS JUDGED"};
  }
  if (!report.failures.empty()) end = {kFailed, "FAILED"};
  if (!report.complete) end = {std::max(end.status, kFailed), "INCOMPLETE: the run was interrupted"};
  return end;
}

}  // namespace normcheck
