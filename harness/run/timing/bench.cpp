#include "harness/run/timing/bench.h"

#include <chrono>
#include <map>
#include <set>

#include "harness/judge/element.h"
#include "harness/run/timing/copy.h"
#include "harness/run/workers/worker_process.h"
#include "support/input_error.h"
#include "support/interrupt.h"

namespace normcheck {
namespace {

// Where a process's tensors happen to lie, and a slow spell of the machine, last through many rounds. So the rounds are
// spread over passes through all the cases, each in new processes, and the interval takes such luck in.
constexpr int kPasses = 3;
constexpr int kRoundsOfPass = 3;  // the second and the eighth of nine samples make a 96% interval

// Where a warm interval, of the time or of its ratio to the copy, is still wider than this, further passes follow. They
// may take half as long as the first three, or some seconds if that is more. A shared core gets any number in that
// time.
constexpr double kTight = 1.08;
constexpr int kMostPasses = 9;
constexpr double kLeastPatience = 10;

// In seconds of calls, for one kernel on one case. A pass ends for it at a third of this, and all end at twice as much.
constexpr double kBudget = 0.75;

using Verdicts = std::map<std::pair<const Case*, std::string>, Verdict>;

struct Samples {
  std::vector<Round> rounds;
  std::vector<std::string> notes;
};

// What is known of one kernel on one case.
struct Entry {
  std::vector<Result*> results;
  std::array<Samples, 2> samples;  // warm and cold
  double spent = 0;                // in seconds
  double call = 0;                 // the same, for its last call
  bool is_void = false;            // it went wrong while it was timed
};

// A back end in a process of its own, so that no other's threads, allocator or memory pages affect its figures.
struct TimedBackend {
  std::vector<KernelInfo> kernels;
  std::shared_ptr<WorkerProcess> worker;
  std::vector<size_t> open;  // the kernels that have rounds left in this pass
};

// Of a case's warm figures.
struct Doubt {
  double looseness = 0;  // the ratio of the ends of the widest interval
  bool is_core_shared = false;
};

struct TimingFailure {
  std::string impl;
  Verdict verdict;
  std::string cause;
};

Verdicts worst_verdicts(const std::vector<Result>& results) {
  Verdicts verdicts;
  for (const Result& result : results) {
    Verdict& worst = verdicts.try_emplace({result.test_case, result.impl}, Verdict::unsupported).first->second;
    if (result.verdict == Verdict::unsupported) continue;
    worst = worst == Verdict::unsupported ? result.verdict : std::max(worst, result.verdict);
  }
  return verdicts;
}

class Bench {
 public:
  Bench(const Limits& limits, std::vector<Result>& results) : limits_(limits), verdicts_(worst_verdicts(results)) {
    for (Result& result : results) {
      if (result.verdict != Verdict::unsupported) entries_[{result.test_case, result.impl}].results.push_back(&result);
    }
  }

  void make_pass(const Job& job) {
    while (const std::optional<TimingFailure> failure = take_turns(job)) {
      Entry& entry = entries_[{job.test_case, failure->impl}];
      entry.is_void = true;
      for (Result* result : entry.results)
        *result = {job.test_case,    result->impl,     result->output,
                   result->contract, failure->verdict, failure->cause + " while timed"};
    }
  }

  Timing summarize(const Case& test_case, const KernelInfo& kernel, bool cold) {
    Timing timing{&test_case, kernel.name, cold};
    Figures& figures = timing.figures;
    if (!kernel.untimed.empty()) figures.note = kernel.untimed + ", so not timed";
    const Entry& entry = entries_[{&test_case, kernel.name}];
    const Samples& samples = entry.samples[cold ? 1 : 0];
    if (entry.is_void || samples.rounds.empty()) return timing;
    figures = figures_of(samples.rounds, free_gauge_);
    if (samples.rounds.size() < kPasses && entry.spent > kBudget)
      figures.note = "slow, so " + counted(std::ssize(samples.rounds), "sample");
    if (!samples.notes.empty()) figures.note = join(samples.notes, "; ");
    return timing;
  }

  // Among the kernels that may be timed again.
  Doubt doubt_of(const Job& job) {
    Doubt doubt;
    for (const KernelInfo* kernel : job.kernels) {
      if (!can_time(*job.test_case, *kernel)) continue;
      const Figures warm = summarize(*job.test_case, *kernel, false).figures;
      for (const Estimate& one : {warm.nanoseconds, warm.vs_copy})
        doubt.looseness = std::fmax(doubt.looseness, one.high / one.low);
      doubt.is_core_shared |= warm.is_core_shared;
    }
    return doubt;
  }

 private:
  [[nodiscard]] bool can_time(const Case& test_case, const KernelInfo& kernel) {
    const Verdict verdict = verdicts_.at({&test_case, kernel.name});
    const Entry& entry = entries_[{&test_case, kernel.name}];
    return kernel.untimed.empty() && verdict != Verdict::unsupported && verdict <= Verdict::fail && !entry.is_void &&
           entry.spent < 2 * kBudget;
  }

  // Neighbouring kernels of one library and device share a process.
  std::vector<TimedBackend> backends_for(const Job& job) {
    std::vector<TimedBackend> backends;
    for (const KernelInfo* kernel : job.kernels) {
      if (!can_time(*job.test_case, *kernel)) continue;
      const KernelInfo* last = backends.empty() ? nullptr : &backends.back().kernels.back();
      if (last == nullptr || last->path != kernel->path || last->alias != kernel->alias ||
          last->device != kernel->device) {
        const auto worker = std::make_shared<WorkerProcess>();
        const std::string key = fmt::format("{} {} {}", kernel->alias, kernel->path, static_cast<int>(kernel->device));
        const bool is_taken = interpreters_.contains(key) && interpreters_[key].use_count() > 1;
        const bool stays = !kernel->host.empty() && !is_taken;
        backends.push_back({.worker = stays ? interpreters_.try_emplace(key, worker).first->second : worker});
      }
      backends.back().open.push_back(backends.back().kernels.size());
      backends.back().kernels.push_back(*kernel);
    }
    // An interpreter that sits this case out gives its tensors back.
    for (auto& [key, interpreter] : interpreters_) {
      if (interpreter.use_count() == 1)
        interpreter->ask({.kind = Request::Kind::set_up_timing, .host = interpreter->host()}, patience());
    }
    return backends;
  }

  // One figure takes up to five calls of a slow kernel, and the time to displace the caches.
  [[nodiscard]] double patience() const { return 5 * limits_.timeout + 1; }

  [[nodiscard]] std::optional<TimingFailure> failure_in(const Outcome& outcome, const TimedBackend& backend) const {
    // A pool's idle threads may spin for 200 ms, on the cores that the next back end needs.
    if (limits_.threads > 1) backend.worker->pause();
    if (outcome.reply) return std::nullopt;
    return TimingFailure{backend.kernels[outcome.kernel].name, outcome.verdict, outcome.cause};
  }

  // Nothing is timed yet, so all make their inputs at once.
  std::optional<TimingFailure> set_up(const Case& test_case, const std::vector<TimedBackend>& backends) {
    std::vector<WorkerProcess*> busy;
    for (const TimedBackend& backend : backends) {
      Request request{Request::Kind::set_up_timing, {CaseText::of(test_case)}, backend.kernels, limits_.threads};
      request.host = backend.kernels.front().host;
      busy.emplace_back(backend.worker.get())->submit(request, patience());
    }
    std::optional<TimingFailure> first;
    while (!busy.empty()) {
      const auto [index, outcome] = WorkerProcess::wait_for_any(busy);
      const auto is_its = [worker = busy[index]](const TimedBackend& one) { return one.worker.get() == worker; };
      if (auto failure = failure_in(outcome, *std::ranges::find_if(backends, is_its)); !first) first = failure;
      busy.erase(busy.begin() + static_cast<std::ptrdiff_t>(index));
    }
    return first;
  }

  // A kernel that passed when it was judged, and whose timed call is wrong, has no figure that means anything.
  void take_verdict(const Case& test_case, Result timed) {
    Entry& entry = entries_[{&test_case, timed.impl}];
    for (Result* result : entry.results) {
      if (result->output != timed.output || is_failure(result->verdict) || !is_failure(timed.verdict)) continue;
      entry.is_void = true;
      timed.test_case = &test_case;
      timed.cause = timed.verdict == Verdict::fail ? cause::kWrongWhileTimed : timed.cause + " while timed";
      *result = timed;
    }
  }

  std::optional<TimingFailure> measure(const Case& test_case, const TimedBackend& backend, Request::Kind kind,
                                       const std::vector<size_t>& kernels) {
    if (kernels.empty()) return std::nullopt;
    Request request{.kind = kind, .host = backend.kernels.front().host, .to_time = kernels};
    for (const size_t i : kernels) {
      for (const Result* result : entries_[{&test_case, backend.kernels[i].name}].results)
        request.digests.push_back(fmt::format("{} {} {}", result->impl, result->output, result->digest));
    }
    const Outcome outcome = backend.worker->ask(request, patience());
    if (auto failure = failure_in(outcome, backend)) return failure;
    const std::vector<Lap>& laps = outcome.reply->laps;
    for (const Lap& lap : laps) free_gauge_ = std::fmin(free_gauge_, lap.gauge.least);
    const bool cold = kind != Request::Kind::time_warm;
    for (size_t i = 0; i < kernels.size(); ++i) {
      const std::string& impl = backend.kernels[kernels[i]].name;
      if (std::isnan(laps[i].nanoseconds)) return TimingFailure{impl, Verdict::crash, "returned an error"};
      Entry& entry = entries_[{&test_case, impl}];
      entry.call = 1e-9 * laps[i].nanoseconds;
      entry.spent += (cold ? 1 : 2) * entry.call;
      Samples& samples = entry.samples[cold ? 1 : 0];
      samples.rounds.push_back({laps[i], laps.back()});
      for (const std::string& note : split(outcome.reply->notes[i], ';')) add_once(samples.notes, note);
    }
    for (const Result& result : outcome.reply->results) take_verdict(test_case, result);
    return std::nullopt;
  }

  // The last call of each kernel in a pass is judged.
  std::optional<TimingFailure> measure_cold(const Case& test_case, TimedBackend& backend, int round) {
    std::array<std::vector<size_t>, 2> by_end;
    for (const size_t i : backend.open) {
      const double next_end =
          3 * (round + 2) * entries_[{&test_case, backend.kernels[i].name}].call;  // three calls a round
      by_end[round + 1 == kRoundsOfPass || next_end > kBudget / kPasses ? 1 : 0].push_back(i);
    }
    backend.open = by_end[0];
    if (auto failure = measure(test_case, backend, Request::Kind::time_cold, by_end[0])) return failure;
    return measure(test_case, backend, Request::Kind::time_cold_and_judge, by_end[1]);
  }

  // The back ends take turns, so that a slow spell of the machine falls on all of them.
  std::optional<TimingFailure> take_turns(const Job& job) {
    const Case& test_case = *job.test_case;
    std::vector<TimedBackend> backends = backends_for(job);
    if (auto failure = set_up(test_case, backends)) return failure;
    for (int round = 0; round < kRoundsOfPass; ++round) {
      for (const TimedBackend& backend : backends) {
        if (auto failure = measure(test_case, backend, Request::Kind::time_warm, backend.open)) return failure;
      }
      for (TimedBackend& backend : backends) {
        if (auto failure = measure_cold(test_case, backend, round)) return failure;
      }
    }
    return std::nullopt;
  }

  const Limits& limits_;
  const Verdicts verdicts_;
  std::map<std::pair<const Case*, std::string>, Entry> entries_;
  double free_gauge_ = kNoFigure;
  // An interpreter takes seconds to start, so it stays from one case to the next.
  std::map<std::string, std::shared_ptr<WorkerProcess>> interpreters_;
};

// All the kernels of a case are timed again together, so that they still share the machine's spells.
void time_loose_cases(Bench& bench, const std::vector<Job>& jobs, double seconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  for (int pass = kPasses;; ++pass) {
    std::multimap<double, const Job*, std::greater<>> loosest;
    for (const Job& job : jobs) {
      const Doubt doubt = bench.doubt_of(job);
      if (doubt.is_core_shared || (doubt.looseness > kTight && pass < kMostPasses))
        loosest.emplace(doubt.looseness, &job);
    }
    if (loosest.empty()) return;
    for (const auto& entry : loosest) {
      if (std::chrono::steady_clock::now() >= deadline) return;
      bench.make_pass(*entry.second);
    }
  }
}

}  // namespace

void copy_verdicts(const std::vector<Result>& results, std::vector<Timing>& timings) {
  const Verdicts verdicts = worst_verdicts(results);
  for (Timing& timing : timings) timing.verdict = verdicts.at({timing.test_case, timing.impl});
}

double timing_bytes(const Job& job) {
  std::set<std::string> libraries;
  for (const KernelInfo* kernel : job.kernels) libraries.insert(kernel->alias + kernel->path);
  // Each process has the inputs, and both sides of a copy.
  return (2.0 * static_cast<double>(libraries.size()) - 1) * static_cast<double>(bytes_moved(*job.test_case));
}

std::vector<Timing> time_jobs(const std::vector<Job>& jobs, const Limits& limits, std::vector<Result>& results,
                              std::optional<double> tighten, const OnProgress& on_progress) {
  Bench bench(limits, results);
  size_t done = 0;
  const auto start = std::chrono::steady_clock::now();
  try {
    for (; done < kPasses * jobs.size(); ++done) {
      bench.make_pass(jobs[done % jobs.size()]);
      on_progress(done + 1, kPasses * jobs.size());
    }
    const std::chrono::duration<double> so_far = std::chrono::steady_clock::now() - start;
    time_loose_cases(bench, jobs, tighten.value_or(std::max(so_far.count() / 2, kLeastPatience)));
  } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): the rounds so far still give figures
  }
  std::vector<Timing> timings;
  for (const Job& job : std::span(jobs).first(std::min(done, jobs.size()))) {
    for (const KernelInfo* kernel : job.kernels) {
      for (const bool cold : {false, true}) timings.push_back(bench.summarize(*job.test_case, *kernel, cold));
    }
  }
  return timings;
}

}  // namespace normcheck
