#include "harness/timing/bench.h"

#include <map>
#include <set>

#include "harness/run/interrupt.h"
#include "harness/run/worker_process.h"
#include "harness/timing/copy.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

// Where a process's tensors happen to lie, and a slow spell of the machine, last through many rounds. So the rounds are
// spread over passes through all the cases, each in new processes, and the interval takes such luck in.
constexpr int kPasses = 3;
constexpr int kRoundsOfPass = 3;  // the second and the eighth of nine samples make a 96% interval

using Verdicts = std::map<std::pair<const Case*, std::string>, Verdict>;

struct Samples {
  std::vector<double> own;
  std::vector<double> copies;
  bool throttled = false;
};

// A back end in a process of its own, so that no other's threads, allocator or memory pages affect its figures.
struct Contender {
  std::vector<KernelInfo> kernels;
  std::shared_ptr<WorkerProcess> worker;
};

struct Mishap {
  std::string impl;
  Verdict verdict;
  std::string cause;
};

Verdicts worst_verdicts(const std::vector<Result>& results) {
  Verdicts verdicts;
  for (const Result& result : results) {
    Verdict& worst = verdicts.try_emplace({result.subject, result.impl}, Verdict::unsupported).first->second;
    if (result.verdict == Verdict::unsupported) continue;
    worst = worst == Verdict::unsupported ? result.verdict : std::max(worst, result.verdict);
  }
  return verdicts;
}

class Bench {
 public:
  Bench(const Limits& limits, std::vector<Result>& results)
      : limits_(limits), results_(results), verdicts_(worst_verdicts(results)) {}

  void make_pass(const Job& job) {
    while (const std::optional<Mishap> mishap = take_turns(job)) {
      verdicts_[{job.subject, mishap->impl}] = mishap->verdict;
      for (Result& result : results_) {
        if (result.subject != job.subject || result.impl != mishap->impl || result.verdict == Verdict::unsupported)
          continue;
        result = {job.subject,     result.impl,     result.output,
                  result.contract, mishap->verdict, mishap->cause + " while timed"};
      }
    }
  }

  Timing summarize(const Case& subject, const KernelInfo& kernel, bool cold) {
    Timing timing{&subject, kernel.name, cold};
    if (kernel.device == NC_EMULATED) timing.note = "emulated, so not timed";
    const Samples& samples = samples_[{&subject, kernel.name, cold}];
    if (!can_time(subject, kernel) || samples.own.empty()) return timing;
    std::vector<double> ratios(samples.own.size());
    std::ranges::transform(samples.own, samples.copies, ratios.begin(), std::divides());
    timing.nanoseconds = estimate(samples.own);
    timing.copy_nanoseconds = median(samples.copies);
    timing.vs_copy = estimate(ratios);
    if (samples.throttled) timing.note = "the GPU was throttled";
    return timing;
  }

 private:
  [[nodiscard]] bool can_time(const Case& subject, const KernelInfo& kernel) const {
    const Verdict verdict = verdicts_.at({&subject, kernel.name});
    return kernel.device != NC_EMULATED && verdict != Verdict::unsupported && verdict <= Verdict::fail;
  }

  // Neighbouring kernels of one library and device share a contender.
  std::vector<Contender> contenders_for(const Job& job) {
    std::vector<Contender> contenders;
    for (const KernelInfo* kernel : job.kernels) {
      if (!can_time(*job.subject, *kernel)) continue;
      const KernelInfo* last = contenders.empty() ? nullptr : &contenders.back().kernels.back();
      if (last == nullptr || last->path != kernel->path || last->device != kernel->device) {
        const auto worker = std::make_shared<WorkerProcess>();
        const std::string key = fmt::format("{} {}", kernel->path, static_cast<int>(kernel->device));
        const bool is_taken = interpreters_.contains(key) && interpreters_[key].use_count() > 1;
        const bool stays = !kernel->host.empty() && !is_taken;
        contenders.push_back({.worker = stays ? interpreters_.try_emplace(key, worker).first->second : worker});
      }
      contenders.back().kernels.push_back(*kernel);
    }
    std::erase_if(interpreters_,
                  [](const auto& entry) { return entry.second.use_count() == 1; });  // with their tensors
    return contenders;
  }

  std::optional<Mishap> ask(const Case& subject, Contender& contender, Request request) {
    request.host = contender.kernels.front().host;
    // One figure takes up to five calls of a slow kernel, and the time to displace the caches.
    const Outcome outcome = contender.worker->ask(request, 5 * limits_.timeout + 1);
    // A pool's idle threads may spin for 200 ms, on the cores that the next contender needs.
    if (limits_.threads > 1) contender.worker->pause();
    if (!outcome.reply) return Mishap{contender.kernels[outcome.kernel].name, outcome.verdict, outcome.cause};
    const std::vector<double>& times = outcome.reply->nanoseconds;
    for (size_t i = 0; i + 1 < times.size(); ++i) {
      const std::string& impl = contender.kernels[i].name;
      if (std::isnan(times[i])) return Mishap{impl, Verdict::crash, "returned an error"};
      Samples& samples = samples_[{&subject, impl, request.kind == Request::Kind::time_cold}];
      samples.own.push_back(times[i]);
      samples.copies.push_back(times.back());
      samples.throttled = samples.throttled || outcome.reply->throttled;
    }
    return std::nullopt;
  }

  // The contenders take turns, so that a slow spell of the machine falls on all of them.
  std::optional<Mishap> take_turns(const Job& job) {
    const Case& subject = *job.subject;
    std::vector<Contender> contenders = contenders_for(job);
    for (Contender& contender : contenders) {
      const Request stage{Request::Kind::stage, {CaseText::of(subject)}, contender.kernels, limits_.threads};
      if (auto mishap = ask(subject, contender, stage)) return mishap;
    }
    for (int round = 0; round < kRoundsOfPass; ++round) {
      for (const Request::Kind kind : {Request::Kind::time_warm, Request::Kind::time_cold}) {
        for (Contender& contender : contenders) {
          if (auto mishap = ask(subject, contender, {kind})) return mishap;
        }
      }
    }
    return std::nullopt;
  }

  const Limits& limits_;
  std::vector<Result>& results_;
  Verdicts verdicts_;
  std::map<std::tuple<const Case*, std::string, bool>, Samples> samples_;
  // An interpreter takes seconds to start, so it stays from one case to the next.
  std::map<std::string, std::shared_ptr<WorkerProcess>> interpreters_;
};

}  // namespace

void copy_verdicts(const std::vector<Result>& results, std::vector<Timing>& timings) {
  const Verdicts verdicts = worst_verdicts(results);
  for (Timing& timing : timings) timing.verdict = verdicts.at({timing.subject, timing.impl});
}

double timing_bytes(const Job& job) {
  std::set<std::string> libraries;
  for (const KernelInfo* kernel : job.kernels) libraries.insert(kernel->path);
  // Each process has the inputs, and both sides of a copy.
  return (2.0 * static_cast<double>(libraries.size()) - 1) * static_cast<double>(bytes_moved(*job.subject));
}

std::vector<Timing> time_jobs(const std::vector<Job>& jobs, const Limits& limits, std::vector<Result>& results,
                              const OnProgress& on_progress) {
  Bench bench(limits, results);
  size_t done = 0;
  try {
    for (; done < kPasses * jobs.size(); ++done) {
      bench.make_pass(jobs[done % jobs.size()]);
      on_progress(done + 1, kPasses * jobs.size());
    }
  } catch (const Interrupted&) {  // NOLINT(bugprone-empty-catch): the rounds so far still give figures
  }
  std::vector<Timing> timings;
  for (const Job& job : std::span(jobs).first(std::min(done, jobs.size()))) {
    for (const KernelInfo* kernel : job.kernels) {
      for (const bool cold : {false, true}) timings.push_back(bench.summarize(*job.subject, *kernel, cold));
    }
  }
  return timings;
}

}  // namespace normcheck
