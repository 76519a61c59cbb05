#include "harness/session/session.h"

#include <chrono>
#include <set>

#include "harness/report/progress.h"
#include "harness/run/interrupt.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

// All that the order asks for of this result's kernel, in words, and whether the result speaks for each.
std::vector<std::pair<std::string, bool>> claims_of(const Result& result, const std::string& backend,
                                                    const Order& order, bool every_output) {
  const Operator& op = result.subject->problem().op();
  const std::string_view dtype = result.subject->problem().dtype().name;
  std::string named = backend;
  if (!order.ops.empty()) named += " for " + op.name;
  if (!order.dtypes.empty()) named += fmt::format(" in {}", dtype);
  std::vector<std::pair<std::string, bool>> claims = {{backend, true}, {named, true}};
  if (!every_output || result.verdict == Verdict::unsupported) return claims;
  claims.emplace_back(fmt::format("{} for {} of {} in {}", result.impl, result.output, op.name, dtype), true);
  // A dtype that it takes in one pass it must take in the other.
  for (const std::string& other : order.ops) {
    if (&forward_pass(find_operator(other)) != &forward_pass(op)) continue;
    claims.emplace_back(fmt::format("{} for {} in {}", backend, other, dtype), other == op.name);
  }
  return claims;
}

// Something that the order asks for that has no verdict either way; empty if there is none.
std::string unjudged(const Report& report, const Order& order, bool every_output) {
  const bool names_kernels = !order.impls.empty() || !order.library.empty();
  std::map<std::string, bool> decided;
  std::set<std::string_view> seen;  // operators and dtypes
  for (size_t i = 0; names_kernels && i < report.backends.size(); ++i) decided[report.backends[i].name] = false;
  for (const Result& result : report.judged.results) {
    if (is_decided(result.verdict))
      seen.insert({result.subject->problem().op().name, result.subject->problem().dtype().name});
    if (!names_kernels) continue;
    for (const auto& [what, speaks] : claims_of(result, backend_of(report, result.impl).name, order, every_output)) {
      decided[what] |= speaks && is_decided(result.verdict);
    }
  }
  for (const auto& [what, is] : decided) {
    if (!is) return what;
  }
  for (const std::string& name : order.ops + order.dtypes) {
    if (!seen.contains(name)) return name;
  }
  return "";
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
