#include "harness/timing/bench.h"

#include <list>
#include <map>
#include <set>

#include "harness/run/interrupt.h"
#include "harness/run/worker_process.h"
#include "harness/timing/copy.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

constexpr int kRounds = 9;  // the second and the eighth of nine samples make a 96% interval

using Verdicts = std::map<std::pair<const Case*, std::string>, Verdict>;

// A back end in a process of its own, so that no other's threads, allocator or memory pages affect its figures.
struct Contender {
  std::vector<KernelInfo> kernels;
  std::shared_ptr<WorkerProcess> worker;
  std::array<std::vector<std::vector<double>>, 2> rounds;  // warm and cold
  bool throttled = false;
};

// An interpreter takes seconds to start, so it stays from one case to the next.
using Interpreters = std::map<std::string, std::shared_ptr<WorkerProcess>>;

struct Mishap {
  std::string impl;
  Verdict verdict;
  std::string cause;
};

std::optional<Mishap> ask(Contender& contender, Request request, const Limits& limits) {
  request.host = contender.kernels.front().host;
  // One figure takes up to five calls of a slow kernel, and the time to displace the caches.
  const Outcome outcome = contender.worker->ask(request, 5 * limits.timeout + 1);
  if (!outcome.reply) return Mishap{contender.kernels[outcome.kernel].name, outcome.verdict, outcome.cause};
  const std::vector<double>& times = outcome.reply->nanoseconds;
  const auto failed = std::find_if(times.begin(), times.end(), [](double time) { return std::isnan(time); });
  if (failed != times.end())
    return Mishap{contender.kernels[failed - times.begin()].name, Verdict::crash, "returned an error"};
  contender.throttled = contender.throttled || outcome.reply->throttled;
  if (!times.empty()) contender.rounds[request.kind == Request::Kind::time_cold ? 1 : 0].push_back(times);
  return std::nullopt;
}

// The contenders take turns, so that a slow spell of the machine falls on all of them.
std::optional<Mishap> take_turns(const Case& subject, std::list<Contender>& contenders, const Limits& limits) {
  for (Contender& contender : contenders) {
    if (auto mishap =
            ask(contender, {Request::Kind::stage, {CaseText::of(subject)}, contender.kernels, limits.threads}, limits))
      return mishap;
  }
  for (int round = 0; round < kRounds; ++round) {
    for (const Request::Kind kind : {Request::Kind::time_warm, Request::Kind::time_cold}) {
      for (Contender& contender : contenders) {
        if (auto mishap = ask(contender, {kind}, limits)) return mishap;
      }
    }
  }
  return std::nullopt;
}

Timing summarize(const Case& subject, const Contender& contender, size_t kernel, bool cold) {
  std::vector<double> own;
  std::vector<double> copies;
  std::vector<double> ratios;
  for (const std::vector<double>& round : contender.rounds[cold ? 1 : 0]) {
    own.push_back(round[kernel]);
    copies.push_back(round.back());
    ratios.push_back(round[kernel] / round.back());
  }
  return {&subject,
          contender.kernels[kernel].name,
          cold,
          estimate(own),
          estimate(copies).median,
          estimate(ratios).median,
          contender.throttled ? "the GPU was throttled" : ""};
}

// Neighbouring kernels of one library and device share a contender.
void enter(const KernelInfo& kernel, std::list<Contender>& contenders, Interpreters& interpreters) {
  const KernelInfo* last = contenders.empty() ? nullptr : &contenders.back().kernels.back();
  if (last == nullptr || last->path != kernel.path || last->device != kernel.device) {
    const auto worker = std::make_shared<WorkerProcess>();
    const std::string key = fmt::format("{} {}", kernel.path, contenders.size());
    contenders.push_back(
        {.worker = kernel.host.empty() ? worker : interpreters.try_emplace(key, worker).first->second});
  }
  contenders.back().kernels.push_back(kernel);
}

// Adds the job's timings, unless a kernel fails on the way.
std::optional<Mishap> time_job(const Job& job, const Limits& limits, const Verdicts& verdicts,
                               Interpreters& interpreters, std::vector<Timing>& timings) {
  std::list<Contender> contenders;
  std::vector<Timing> own;
  for (const KernelInfo* kernel : job.kernels) {
    const Verdict verdict = verdicts.at({job.subject, kernel->name});
    const bool emulated = kernel->device == NC_EMULATED;
    if (emulated || verdict == Verdict::unsupported || verdict > Verdict::fail) {
      for (const bool cold : {false, true}) {
        own.push_back({job.subject, kernel->name, cold, {}, 0, 0, emulated ? "emulated, so not timed" : ""});
      }
      continue;
    }
    enter(*kernel, contenders, interpreters);
  }
  std::erase_if(interpreters, [](const auto& entry) { return entry.second.use_count() == 1; });  // with their tensors
  if (auto mishap = take_turns(*job.subject, contenders, limits)) return mishap;
  for (const Contender& contender : contenders) {
    for (size_t kernel = 0; kernel < contender.kernels.size(); ++kernel) {
      for (const bool cold : {false, true}) own.push_back(summarize(*job.subject, contender, kernel, cold));
    }
  }
  timings.insert(timings.end(), own.begin(), own.end());
  return std::nullopt;
}

Verdicts worst_verdicts(const std::vector<Result>& results) {
  Verdicts verdicts;
  for (const Result& result : results) {
    Verdict& worst = verdicts.try_emplace({result.subject, result.impl}, Verdict::unsupported).first->second;
    if (result.verdict == Verdict::unsupported) continue;
    worst = worst == Verdict::unsupported ? result.verdict : std::max(worst, result.verdict);
  }
  return verdicts;
}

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
  Verdicts verdicts = worst_verdicts(results);
  std::vector<Timing> timings;
  Interpreters interpreters;
  try {
    for (const Job& job : jobs) {
      while (const std::optional<Mishap> mishap = time_job(job, limits, verdicts, interpreters, timings)) {
        verdicts[{job.subject, mishap->impl}] = mishap->verdict;
        for (Result& result : results) {
          if (result.subject != job.subject || result.impl != mishap->impl || result.verdict == Verdict::unsupported)
            continue;
          result = {job.subject,     result.impl,     result.output,
                    result.contract, mishap->verdict, mishap->cause + " while timed"};
        }
      }
      on_progress(&job - jobs.data() + 1, jobs.size());
    }
  } catch (const Interrupted&) {
    return timings;
  }
  return timings;
}

}  // namespace normcheck
