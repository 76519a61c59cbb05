#include "harness/run/workers/scheduler.h"

#include <deque>
#include <memory>
#include <set>
#include <utility>

#include "harness/judge/certify.h"
#include "harness/run/call/loaded_case.h"
#include "harness/run/workers/worker_process.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/threads.h"

namespace normcheck {
namespace {

constexpr double kMostHoarded = 0.25;  // of a worker's share of the memory

// A worker has died on a case, and kernels are being tried on it alone: first the one that ran last, and if that
// survives, the others.
struct CrashTriage {
  Outcome death;
  const KernelInfo* last_run;
  std::vector<const KernelInfo*> others;
  size_t open = 1;
  bool repeated = false;
  std::vector<Result> last_runs_results;
};

struct Task {
  Job job;
  double bytes;
  bool certify;
  std::shared_ptr<CrashTriage> triage;
};

struct Slot {
  WorkerProcess& worker() { return workers[{task->job.kernels.front()->host, task->job.kernels.front()->alias}]; }

  std::map<std::pair<std::string, std::string>, WorkerProcess> workers;
  std::optional<Task> task;
};

class Scheduler {
 public:
  Scheduler(const Limits& limits, OnResults on_results)
      : limits_(limits), on_results_(std::move(on_results)), slots_(limits.jobs) {}

  void add(const Job& job) {
    const Case& test_case = *job.test_case;
    std::map<std::tuple<bool, std::string_view, std::string_view>, Job> able;  // by the worker that they need
    for (size_t i = 0; i < job.kernels.size(); ++i) {
      const KernelInfo& kernel = *job.kernels[i];
      if (job.skip_reasons[i].empty()) {
        able.try_emplace({kernel.device == NC_CUDA, kernel.host, kernel.alias}, Job{&test_case})
            .first->second.kernels.push_back(&kernel);
      } else {
        std::ranges::move(results_without_outputs(test_case, kernel, Verdict::unsupported, job.skip_reasons[i]),
                          std::back_inserter(judged_.results));
      }
    }
    for (const auto& part : able) enqueue(part.second);
  }

  Judged run(const OnProgress& on_progress) {
    certify_narrowest();
    drain(on_progress);
    return std::move(judged_);
  }

  Judged run(JobSource& source) {
    for (std::vector<Job> jobs; !was_interrupted() && !(jobs = source.next()).empty();) {
      for (const Job& job : jobs) add(job);
      if (judged_.certified_rows == 0) certify_narrowest();
      drain([&](size_t, size_t) {
        for (std::deque<Task>& queue : queues_) {
          if (source.is_over()) std::erase_if(queue, [](const Task& task) { return !task.triage; });
        }
      });
      source.take(std::exchange(judged_.results, {}));
    }
    return std::move(judged_);
  }

 private:
  void drain(const OnProgress& on_progress) try {
    for (size_t done = 1; fill_slots(); ++done) {
      settle_next();
      on_progress(done, done + queues_[0].size() + queues_[1].size() + busy().size());
    }
  } catch (const Interrupted&) {
    return;  // with what is done
  }

  std::deque<Task>& queue_for(const Job& job) { return queues_[job.kernels.front()->device == NC_CUDA ? 1 : 0]; }

  // Kernels share a worker's inputs and reference, unless their outputs together are too large.
  void enqueue(const Job& job) {
    const double bytes = job.bytes();
    if (bytes > limits_.memory && job.kernels.size() > 1) {
      for (const KernelInfo* kernel : job.kernels) enqueue({job.test_case, {kernel}});
      return;
    }
    require_room(job, bytes, limits_.memory);
    queue_for(job).push_back({job, bytes, is_sampled(*job.test_case)});
  }

  // So that no run goes without a certified row, unless its rows are all very wide.
  void certify_narrowest() {
    Task* narrowest = nullptr;
    for (Task& task : queues_[queues_[0].empty() ? 1 : 0]) {
      const Case& test_case = *task.job.test_case;
      const bool is_narrower =
          narrowest == nullptr || test_case.problem().cols() < narrowest->job.test_case->problem().cols();
      if (is_narrower && can_certify(test_case)) narrowest = &task;
    }
    if (narrowest != nullptr) narrowest->certify = true;
  }

  std::vector<Slot*> busy() {
    std::vector<Slot*> slots;
    for (Slot& slot : slots_) {
      if (slot.task) slots.push_back(&slot);
    }
    return slots;
  }

  // Returns whether any worker is busy.
  bool fill_slots() {
    double free = limits_.memory;
    for (const Slot* slot : busy()) free -= slot->task->bytes;
    for (Slot& slot : slots_) {
      // The first workers have a GPU each, and no other worker touches one.
      const auto index = static_cast<int>(&slot - slots_.data());
      std::deque<Task>& queue = queues_[index < limits_.gpus && !queues_[1].empty() ? 1 : 0];
      if (slot.task || queue.empty() || queue.front().bytes > free) continue;
      const Task& task = slot.task.emplace(std::move(queue.front()));
      queue.pop_front();
      free -= task.bytes;
      Request request{Request::Kind::judge, {CaseText::of(*task.job.test_case)},         {}, limits_.threads,
                      task.certify,         limits_.gpus > 1 ? index % limits_.gpus : -1};
      for (const KernelInfo* kernel : task.job.kernels) request.kernels.push_back(*kernel);
      request.compares = limits_.compares;
      request.judges =
          std::max(1, limits_.cores / static_cast<int>(busy().size() + queues_[0].size() + queues_[1].size()));
      request.host = task.job.kernels.front()->host;
      if (task.triage) slot.worker().stop();
      slot.worker().submit(request, limits_.timeout, limits_.dispatcher);
    }
    return !busy().empty();
  }

  void settle_next() {
    const std::vector<Slot*> slots = busy();
    std::vector<WorkerProcess*> workers(slots.size());
    std::transform(slots.begin(), slots.end(), workers.begin(), [](Slot* slot) { return &slot->worker(); });
    auto [index, outcome] = WorkerProcess::wait_for_any(workers);
    const Task task = *std::exchange(slots[index]->task, std::nullopt);
    // A new worker has all its memory again.
    if (outcome.reply && outcome.reply->hoarded > kMostHoarded * limits_.memory / limits_.jobs) {
      judged_.leaking.insert(outcome.reply->hoarder);
      workers[index]->stop();
    }
    if (task.triage) {
      note_retry(task, std::move(outcome));
    } else if (outcome.reply) {
      keep(results_of(task, std::move(outcome)));
    } else {
      start_triage(task, outcome);
    }
  }

  std::vector<Result> results_of(const Task& task, Outcome outcome) {
    const Case& test_case = *task.job.test_case;
    if (!outcome.reply) {
      std::vector<Result> results =
          results_without_outputs(test_case, *task.job.kernels[outcome.kernel], outcome.verdict, outcome.cause);
      for (Result& result : results) {
        if (is_failure(result.verdict) && !outcome.config.empty())
          result.configs = "with the Triton config " + outcome.config;
      }
      return results;
    }
    judged_.certified_rows += outcome.reply->reference_share >= 0 ? 1 : 0;
    judged_.reference_share = std::max(judged_.reference_share, outcome.reply->reference_share);
    for (Result& result : outcome.reply->results) result.test_case = &test_case;
    return std::move(outcome.reply->results);
  }

  // The kernel that was running may only have tripped over another's damage.
  void start_triage(const Task& task, const Outcome& death) {
    const auto triage =
        std::make_shared<CrashTriage>(CrashTriage{death, task.job.kernels[death.kernel], task.job.kernels});
    std::erase(triage->others, triage->last_run);
    const Job alone{task.job.test_case, {triage->last_run}};
    if (!death.slow) return retry(alone, task.certify, triage);
    // It has had all the time that a retry would give it.
    Outcome same = death;
    same.kernel = 0;
    note_retry({alone, 0, task.certify, triage}, std::move(same));
  }

  void retry(const Job& job, bool certify, const std::shared_ptr<CrashTriage>& triage) {
    queue_for(job).push_front({job, job.bytes(), certify, triage});
  }

  void try_others(const Task& task) {
    CrashTriage& triage = *task.triage;
    if (triage.others.empty()) return;
    if (triage.repeated) return retry({task.job.test_case, triage.others}, task.certify, nullptr);
    for (const KernelInfo* kernel : triage.others) retry({task.job.test_case, {kernel}}, false, task.triage);
    triage.open += triage.others.size();
  }

  // If no kernel dies alone, the death still happened, and is put down to the one that ran last; unless that was only
  // compiling.
  void note_retry(const Task& task, Outcome outcome) {
    CrashTriage& triage = *task.triage;
    triage.repeated = triage.repeated || !outcome.reply || (outcome.slow && triage.death.verdict == Verdict::timeout);
    std::vector<Result> results = results_of(task, std::move(outcome));
    if (task.job.kernels.front() == triage.last_run) {
      std::swap(results, triage.last_runs_results);
      try_others(task);
    }
    keep(std::move(results));
    if (--triage.open > 0) return;
    keep(triage.repeated ? std::move(triage.last_runs_results)
                         : results_without_outputs(*task.job.test_case, *triage.last_run, triage.death.verdict,
                                                   triage.death.cause + ", though not when tried again alone"));
  }

  // A kernel that hangs on every case would hold a run up for days. Its remaining cases say that they were not tried.
  void give_up_on(const Result& timeout) {
    constexpr size_t kMostTimeouts = 5;
    const std::string& op = timeout.test_case->problem().op().name;
    std::set<const Case*>& cases = timeouts_[{timeout.impl, op}];
    if (!cases.insert(timeout.test_case).second || cases.size() != kMostTimeouts) return;
    for (std::deque<Task>& queue : queues_) {
      for (Task& task : queue) {
        std::erase_if(task.job.kernels, [&](const KernelInfo* kernel) {
          if (task.triage || kernel->name != timeout.impl || kernel->op != op) return false;
          std::vector<Result> untried =
              results_without_outputs(*task.job.test_case, *kernel, Verdict::unsupported,
                                      fmt::format("not tried after {} timeouts", kMostTimeouts));
          for (Result& result : untried) result.absence = Absence::refused;
          keep(std::move(untried));
          return true;
        });
      }
      std::erase_if(queue, [](const Task& task) { return task.job.kernels.empty(); });
    }
  }

  void keep(std::vector<Result> results) {
    if (on_results_) on_results_(results);
    for (const Result& result : results) {
      if (result.verdict == Verdict::timeout) give_up_on(result);
    }
    std::move(results.begin(), results.end(), std::back_inserter(judged_.results));
  }

  Limits limits_;
  OnResults on_results_;
  std::vector<Slot> slots_;
  std::array<std::deque<Task>, 2> queues_;  // for any worker, and for one with a GPU
  std::map<std::pair<std::string, std::string>, std::set<const Case*>> timeouts_;
  Judged judged_;
};

}  // namespace

Judged judge_jobs(const std::vector<Job>& jobs, const Limits& limits, const OnProgress& on_progress,
                  const OnResults& on_results) {
  Scheduler scheduler(limits, on_results);
  // For a large suite even this takes seconds, most of them for each case's tensors. Its operator remembers so many.
  constexpr size_t kAtOnce = 2048;
  for (size_t first = 0; first < jobs.size() && !was_interrupted(); first += kAtOnce) {
    const auto some = std::span(jobs).subspan(first, std::min(kAtOnce, jobs.size() - first));
    const int64_t threads = std::clamp<int64_t>(std::ssize(some) / 64, 1, limits.cores);
    on_threads(threads, [&](int64_t thread) {
      for (size_t i = thread; i < some.size(); i += threads) static_cast<void>(some[i].test_case->tensors());
    });
    for (const Job& job : some) scheduler.add(job);
  }
  return scheduler.run(on_progress);
}

Judged judge_jobs(JobSource& source, const Limits& limits) { return Scheduler(limits, {}).run(source); }

}  // namespace normcheck
