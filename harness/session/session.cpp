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

constexpr const char* kAnything = "anything";

Coverage coverage_of(const Report& report, const Order& order, bool every_output) {
  const bool names_kernels = !order.impls.empty() || !order.library.empty();
  Coverage decided = {{kAnything, false}};
  for (const std::string& name : order.ops + order.dtypes) decided[name] = false;
  for (size_t i = 0; names_kernels && i < report.backends.size(); ++i) decided[report.backends[i].name] = false;
  std::set<std::tuple<std::string_view, const Operator*, const Format*, std::string_view, Verdict>> seen;
  for (const Result& result : report.judged.results) {
    const Problem& problem = result.subject->problem();
    if (!seen.emplace(result.impl, &problem.op(), &problem.dtype(), result.output, result.verdict).second) continue;
    for (const std::string& name : {std::string(kAnything), problem.op().name, std::string(problem.dtype().name)}) {
      if (decided.contains(name)) decided[name] |= is_decided(result.verdict);
    }
    if (!names_kernels) continue;
    for (const auto& [what, speaks] : claims_of(result, backend_of(report, result.impl).name, order, every_output)) {
      decided[what] |= speaks && is_decided(result.verdict);
    }
  }
  return decided;
}

Judged judge_rest(const Report& report, Journal& journal, const OnProgress& on_progress) {
  std::vector<Job> jobs = report.jobs;
  std::vector<Result> done = journal.take_done(jobs);
  if (!done.empty()) fmt::print(stderr, "resuming: {} results are there already\n", done.size());
  Judged judged = judge_jobs(jobs, report.limits, on_progress, std::bind_front(&Journal::add, &journal));
  std::ranges::move(done, std::back_inserter(judged.results));
  return judged;
}

}  // namespace

void sweep(Report& report, bool shows_progress, Journal* journal) {
  const auto start = std::chrono::steady_clock::now();
  const auto with_progress = [&](const char* activity, auto work) {
    if (!shows_progress) return work([](size_t, size_t) {});
    Progress progress(activity);
    return work(std::ref(progress));
  };
  report.judged = with_progress("judging", [&](const OnProgress& tell) {
    return journal != nullptr ? judge_rest(report, *journal, tell) : judge_jobs(report.jobs, report.limits, tell);
  });
  if (report.timings && !was_interrupted()) {
    std::vector<Job> timed;
    std::copy_if(report.jobs.begin(), report.jobs.end(), std::back_inserter(timed), std::mem_fn(&Job::timed));
    report.timings = with_progress(
        "timing", [&](const OnProgress& tell) { return time_jobs(timed, report.limits, report.judged.results, tell); });
  }
  report.complete = !was_interrupted();
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void apply_known_failures(Report& report) {
  for (Result& result : report.judged.results) {
    const Backend& backend = backend_of(report, result.impl);
    const bool is_ours = backend.given_as.empty() && backend.kernels.front().host != kThisProcess;
    apply_known_failures(report.known, backend.version, is_ours, result);
  }
  if (report.timings) copy_verdicts(report.judged.results, *report.timings);
}

void settle(Report& report, size_t most_examined) {
  apply_known_failures(report);
  report.sort();
  report.failures = distinct_failures(report.judged.results, report.backends, report.limits, most_examined);
}

Conclusion conclude(const Coverage& coverage, bool has_failed) {
  if (has_failed) return {kFailed, "FAILED"};
  if (!coverage.contains(kAnything) || !coverage.at(kAnything)) return {kBadInput, "NOTHING WAS JUDGED"};
  for (const auto& [what, is_judged] : coverage) {
    if (!is_judged) return {kBadInput, "NOTHING WAS JUDGED of " + what};
  }
  return {kPassed, "PASSED"};
}

Conclusion conclude(Report& report, const Order& order, bool every_output) {
  report.coverage = coverage_of(report, order, every_output);
  Conclusion end = conclude(report.coverage, !report.failures.empty());
  // What one shard lacks another may have, so that is for the merge to say.
  if (report.shard && report.shard->count > 1 && end.status == kBadInput)
    end = {kPassed, "NOTHING FAILED in this shard"};
  if (!report.complete) end = {std::max(end.status, kFailed), "INCOMPLETE: the run was interrupted"};
  return end;
}

}  // namespace normcheck
