#include "harness/worker/worker.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "harness/diagnosis/habits.h"
#include "harness/explanations/fit.h"
#include "harness/infer/observe.h"
#include "harness/judge/certify.h"
#include "harness/timing/stage.h"
#include "harness/worker/examine.h"
#include "harness/worker/library.h"
#include "harness/worker/strays.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

bool in_worker = false;

[[noreturn]] void die(const std::string& cause) {
  std::fflush(stdout);
  send(kWorkerSocket, Reply{.kind = Reply::Kind::died, .error = cause});
  _exit(1);
}

void tell_parent(size_t kernel, const std::function<void()>& code) {
  send(kWorkerSocket, Reply{.kind = Reply::Kind::entered, .kernel = kernel});
  try {
    code();
  } catch (const DeviceError& error) {
    die(error.what());
  } catch (const std::exception& error) {
    die(std::string("threw an exception: ") + error.what());
  }
  std::fflush(stdout);
  send(kWorkerSocket, Reply{.kind = Reply::Kind::left});
}

// Rows that lie far apart take tens of GiB of addresses, and on a device as much memory. Not every machine has that.
std::vector<Result> examine_if_room(const Case& subject, const Request& request, const Watch& watch) {
  const bool is_vast = std::max(subject.problem().integer("pad"), subject.problem().integer("out_pad")) > 1 << 24;
  try {
    return examine(subject, request.kernels, {request.threads, watch, in_worker, request.compares});
  } catch (const std::bad_alloc&) {
    if (!is_vast) throw;
  } catch (const InputError&) {
    if (!is_vast) throw;
  }
  std::vector<Result> results;
  for (const KernelInfo& kernel : request.kernels) {
    results = results + results_without_outputs(subject, kernel, Verdict::unsupported, "no room for rows so far apart");
  }
  return results;
}

Reply judge_case(const Request& request, const Watch& watch) {
  const Case subject = request.cases.front().parse();
  Reply reply{.results = examine_if_room(subject, request, watch)};
  if (request.certify) {
    const Contract contract = Contract::parse(request.kernels.front().declared.contract);
    reply.reference_share = certify_row(subject, readings(subject.problem(), contract).back());
  }
  return reply;
}

Reply explain_cases(const Request& request, const Watch& watch) {
  std::vector<Case> cases;
  cases.reserve(request.cases.size());
  for (const CaseText& text : request.cases) cases.push_back(text.parse());
  const Rig rig{request.threads, watch};
  const KernelInfo& kernel = request.kernels.front();
  if (request.output.empty()) return {.advice = find_habits(cases, kernel, request.unjudged, rig)};
  const std::span<const Case> all = cases;
  return {.explained = fitting_explanations(all.first(all.size() - request.witnesses), all.last(request.witnesses),
                                            kernel, request.output, rig)};
}

Reply answer(const Request& request, const Watch& watch) {
  static std::unique_ptr<Stage> stage;
  choose_gpu(request.gpu);
  switch (request.kind) {
    case Request::Kind::describe: return {.backend = describe_library(request.path)};
    case Request::Kind::judge: return judge_case(request, watch);
    case Request::Kind::explain: return explain_cases(request, watch);
    case Request::Kind::observe:
      return {.observations =
                  observe(request.cases.front().parse().problem(), request.kernels.front(), {request.threads, watch})};
    case Request::Kind::stage:
      stage.reset();
      stage = std::make_unique<Stage>(request.cases.front().parse(), request.kernels, request.threads, watch);
      return {};
    default: return stage->time(request.kind == Request::Kind::time_cold);
  }
}

}  // namespace

Reply answer_here(const Request& request) {
  return answer(request, [](size_t, const std::function<void()>& code) { code(); });
}

void serve() {
  in_worker = true;
  name_strays();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  fcntl(kWorkerSocket, F_SETFD, FD_CLOEXEC);
  // The reference makes and frees rows all the time. By default each wide one would be fresh pages from the system.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);

  for (Request request; receive(kWorkerSocket, request);) {
    try {
      if (request.kind == Request::Kind::describe)
        send(kWorkerSocket, Reply{.kind = Reply::Kind::entered});  // loading may hang too
      send(kWorkerSocket, answer(request, tell_parent));
    } catch (const DeviceError& error) {
      die(error.what());
    } catch (const InputError& error) {
      send(kWorkerSocket, Reply{.kind = Reply::Kind::rejected, .error = error.what()});
    } catch (const std::bad_alloc&) {
      const std::string subject = request.cases.empty() ? request.path : request.cases.front().id;
      send(kWorkerSocket, Reply{.kind = Reply::Kind::rejected, .error = subject + ": out of memory"});
    } catch (const std::exception& error) {
      send(kWorkerSocket, Reply{.kind = Reply::Kind::broken, .error = error.what()});
    }
  }
  _exit(0);
}

}  // namespace normcheck
