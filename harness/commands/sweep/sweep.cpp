#include "harness/commands/sweep/sweep.h"

#include <chrono>
#include <set>

#include "harness/diagnosis/lenience.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/progress.h"
#include "support/text.h"

namespace normcheck {
namespace {

Judged judge_rest(const Sweep& sweep, Journal& journal, const OnProgress& on_progress) {
  std::vector<Job> jobs = sweep.jobs;
  std::vector<Result> done = journal.take_done(jobs);
  if (!done.empty()) std::fprintf(stderr, "resuming: %zu results are there already\n", done.size());
  Judged judged = judge_jobs(jobs, sweep.limits, on_progress, std::bind_front(&Journal::add, &journal));
  std::ranges::move(done, std::back_inserter(judged.results));
  return judged;
}

// To those of a search.
void add_results(Sweep& sweep, const std::vector<Job>& jobs) {
  if (jobs.empty()) return;
  sweep.searched += std::ssize(jobs);
  std::ranges::move(judge_jobs(jobs, sweep.limits, [](size_t, size_t) {}).results,
                    std::back_inserter(sweep.judged.results));
}

// Drawn cases are mostly hard ones, and a short search has few. What they leave unshown, the suite's own must show.
// Its hard cases can only help an output that has no evidence at all.
void close_gaps(Sweep& sweep, bool with_hard_cases) {
  SavedRun run = save(sweep);
  for (AccuracyRow& row : run.accuracy) row.is_drawn = false;  // so that what they leave open counts as a gap
  std::set<std::pair<std::string_view, std::string_view>> open;
  for (const Group& group : groups_of(run)) {
    if (with_hard_cases ? std::ranges::any_of(group.gaps, &Gap::is_total) : !group.gaps.empty())
      open.emplace(group.op, group.dtype);
  }
  std::set<std::string_view> done;
  for (const AccuracyRow& row : run.accuracy) done.insert(row.id);
  std::vector<Job> jobs = sweep.jobs;
  std::erase_if(jobs, [&](const Job& job) {
    const Problem& problem = job.test_case->problem();
    return !open.contains({problem.op().name, problem.dtype().name}) ||
           is_ordinary(job.test_case->id(), job.test_case->inputs_text()) == with_hard_cases ||
           done.contains(job.test_case->id());
  });
  if (sweep.options.shard) jobs = sweep.options.shard->share_of(std::move(jobs));
  add_results(sweep, jobs);
}

}  // namespace

std::vector<Job> found_jobs(const Sweep& sweep) {
  std::vector<Job> jobs = sweep.jobs;
  std::erase_if(jobs, [&](const Job& job) {
    return !contains(sweep.options.found, job.test_case->id()) || !contains(job.skip_reasons, "");
  });
  return jobs;
}

void run_sweep(Sweep& sweep, bool shows_progress, Journal* journal) {
  const auto start = std::chrono::steady_clock::now();
  const auto with_progress = [&](const char* activity, auto work) {
    if (!shows_progress) return work([](size_t, size_t) {});
    Progress progress(activity);
    return work(std::ref(progress));
  };
  if (sweep.options.only_searches) {
    add_results(sweep, found_jobs(sweep));
  } else {
    sweep.judged = with_progress("judging", [&](const OnProgress& tell) {
      return journal != nullptr ? judge_rest(sweep, *journal, tell) : judge_jobs(sweep.jobs, sweep.limits, tell);
    });
  }
  if (sweep.options.search > 0) with_progress("searching", [&](const OnProgress& tell) { search(sweep, tell); });
  for (const bool with_hard_cases : {false, true}) {
    if (sweep.options.only_searches && !was_interrupted()) close_gaps(sweep, with_hard_cases);
  }
  if (sweep.options.times && !was_interrupted()) {
    std::vector<Job> timed;
    std::copy_if(sweep.jobs.begin(), sweep.jobs.end(), std::back_inserter(timed), std::mem_fn(&Job::timed));
    sweep.timings = with_progress("timing", [&](const OnProgress& tell) {
      return time_jobs(timed, sweep.limits, sweep.judged.results, sweep.options.tighten, tell);
    });
  }
  sweep.complete = !was_interrupted();
  sweep.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

void settle(Sweep& sweep, size_t most_examined) {
  std::vector<Result>& results = sweep.judged.results;
  Prober prober(sweep.limits);
  for (Result& result : results) {
    const Backend& backend = sweep.backend_of(result.impl);
    apply_known_failures(
        sweep.known, {backend.version, backend.isa, backend.is_stock()}, result, [&](const std::string& name) {
          return prober.covered_by(name, kernel_of(result, sweep.backends), result.output, {result.test_case})
                     .front() != 0;
        });
  }
  if (!sweep.timings.empty()) copy_verdicts(results, sweep.timings);
  // So that the failures depend on nothing but what they are of.
  std::ranges::sort(results, {}, [](const Result& one) {
    const Problem& problem = one.test_case->problem();
    return std::tuple<std::string_view, std::string_view, std::string_view, int64_t, int64_t, std::string_view,
                      std::string_view>(one.impl, problem.op().name, problem.dtype().name, problem.rows(),
                                        problem.cols(), one.test_case->id(), one.output);
  });
  // A case that is asked for by its id keeps its verdict.
  if (!is_case_id(sweep.options.suite)) sweep.warnings = sweep.warnings + excuse_views(results, sweep.backends, prober);
  // A failure that is on record may have gone unexcused.
  sweep.complete = sweep.complete && !was_interrupted();
  if (most_examined > 0) sweep.warnings = sweep.warnings + lax_passes(results, sweep.backends, prober);
  sweep.failures = distinct_failures(results, sweep.backends, prober, most_examined);
}

SavedRun check(const RunOptions& options) {
  Sweep sweep = prepare(options);
  run_sweep(sweep, false);
  settle(sweep);
  return save(sweep);
}

const Backend& Sweep::backend_of(const std::string& impl) const {
  return *std::ranges::find_if(backends, [&](const Backend& one) { return find_named(one.kernels, impl) != nullptr; });
}

}  // namespace normcheck
