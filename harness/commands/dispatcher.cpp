#include "harness/commands/dispatcher.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "harness/cases/recording.h"
#include "harness/diagnosis/advice.h"
#include "harness/diagnosis/causes/fit.h"
#include "harness/diagnosis/causes/observe.h"
#include "harness/judge/certify.h"
#include "harness/run/call/check_case.h"
#include "harness/run/call/library.h"
#include "harness/run/call/strays.h"
#include "harness/run/timing/timed_case.h"
#include "support/input_error.h"
#include "support/machine.h"

namespace normcheck {
namespace {

bool in_worker = false;

// By how many bytes each kernel's calls have left this worker larger.
std::map<std::string, double> hoards;

void add_hoards(Reply& reply) {
  for (const auto& [name, bytes] : hoards) {
    reply.hoarded += bytes;
    if (reply.hoarder.empty() || bytes > hoards[reply.hoarder]) reply.hoarder = name;
  }
}

// Without `kernel`, it is put down to the one that ran last.
[[noreturn]] void die(const std::string& cause, size_t kernel = SIZE_MAX) {
  std::fflush(stdout);
  send(kWorkerSocket, Reply{.kind = Reply::Kind::died, .kernel = kernel, .error = cause});
  _exit(1);
}

// The case was known to fit, so a kernel that has kept much memory is at fault.
Reply out_of_memory(const Request& request) {
  constexpr double kMuch = 64 << 20;
  Reply reply{.kind = Reply::Kind::rejected};
  add_hoards(reply);
  const auto hoarder = std::ranges::find(request.kernels, reply.hoarder, &KernelInfo::name);
  if (reply.hoarded > kMuch && hoarder != request.kernels.end())
    die("it leaks memory, until none is left", hoarder - request.kernels.begin());
  reply.error = (request.cases.empty() ? request.path : request.cases.front().id) + ": out of memory";
  return reply;
}

void tell_parent(const Visit& visit, const std::function<void()>& code) {
  send(kWorkerSocket, Reply{.kind = Reply::Kind::entered, .kernel = visit.kernel, .config = visit.config});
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
std::vector<Result> check_if_room(const Case& test_case, const Request& request, const Watch& watch) {
  const bool is_vast = std::max(test_case.problem().integer("pad"), test_case.problem().integer("out_pad")) > 1 << 24;
  try {
    return check_case(test_case, request.kernels,
                      {request.threads, watch, in_worker, request.compares, request.output, request.judges});
  } catch (const std::bad_alloc&) {
    if (!is_vast) throw;
  } catch (const InputError&) {
    if (!is_vast) throw;
  }
  std::vector<Result> results;
  for (const KernelInfo& kernel : request.kernels) {
    results =
        results + results_without_outputs(test_case, kernel, Verdict::unsupported, "no room for rows so far apart");
  }
  return results;
}

Reply judge_case(const Request& request, const Watch& watch) {
  trim_recordings(find_operator(request.kernels.front().op));
  const Case test_case = request.cases.front().parse();
  if (const std::string& reason = request.cases.front().unrecorded; !reason.empty()) {
    Reply reply;
    for (const KernelInfo& kernel : request.kernels)
      reply.results = reply.results + results_without_outputs(test_case, kernel, Verdict::unsupported, reason);
    return reply;
  }
  const Watch weighing = [&](const Visit& visit, const std::function<void()>& code) {
    const double before = memory_in_use();
    watch(visit, code);
    hoards[request.kernels[visit.kernel].name] += memory_in_use() - before;
  };
  Reply reply{.results = check_if_room(test_case, request, in_worker ? weighing : watch)};
  add_hoards(reply);
  if (request.certify)
    reply.reference_share = certify_row(
        test_case, settled_contracts(test_case.problem(), request.kernels.front().declared.contract).back());
  return reply;
}

Reply explain_cases(const Request& request, const Watch& watch) {
  std::vector<Case> cases;
  cases.reserve(request.cases.size());
  for (const CaseText& text : request.cases) cases.push_back(text.parse());
  const CallOptions calling{request.threads, watch};
  const KernelInfo& kernel = request.kernels.front();
  const auto further = std::span<const Case>(cases).last(request.controls);
  const auto first = std::span<const Case>(cases).first(cases.size() - further.size());
  if (request.kind == Request::Kind::advise)
    return {.advice = find_advice(first, further, kernel, request.unjudged, calling)};
  if (!request.cause.empty())
    return {.explained = {.covered = cases_covered(request.cause, cases, kernel, request.output, calling)}};
  return {.explained = fitting_causes(first, further, kernel, request.output, calling)};
}

Reply record_case(const Request& request) try {
  describe_library(request.path, request.ops);  // whose code makes the formula
  const Case test_case = request.cases.front().parse();
  trim_recordings(test_case.problem().op());
  return {.recorded = {.recordings = recordings_for(test_case, !request.output.empty())}};
} catch (const Unrecorded& error) {
  return {.recorded = {.unrecorded = std::string(error.what()).substr(Unrecorded::kStart.size())}};
}

Reply answer(const Request& request, const Watch& watch) {
  static std::unique_ptr<TimedCase> timed;
  switch (request.kind) {
    case Request::Kind::describe: return {.backend = describe_library(request.path, request.ops)};
    case Request::Kind::record: return record_case(request);
    case Request::Kind::judge: return judge_case(request, watch);
    case Request::Kind::explain:
    case Request::Kind::advise: return explain_cases(request, watch);
    case Request::Kind::observe:
      return {.observations =
                  observe(request.cases.front().parse().problem(), request.kernels.front(), {request.threads, watch})};
    case Request::Kind::set_up_timing:
      timed.reset();
      if (request.cases.empty()) return {};
      timed = std::make_unique<TimedCase>(request.cases.front().parse(), request.kernels,
                                          CallOptions{request.threads, watch});
      return {};
    default: return timed->time(request);
  }
}

}  // namespace

Reply answer_here(const Request& request) {
  return answer(request, [&](const Visit& visit, const std::function<void()>& code) {
    try {
      code();
    } catch (const DeviceError& error) {
      throw DeviceError(fmt::format(
          "{} crashes on {}{}: {}. This process cannot use the device again; a run in workers, as with isolate=True, "
          "goes on after such a fault",
          request.kernels[visit.kernel].name, visit.test_case.id(),
          visit.config.empty() ? "" : " with the Triton config " + visit.config, error.what()));
    }
  });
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
      add_formulas(request.formulas);
      if (request.kind == Request::Kind::learn) continue;
      if (request.kind == Request::Kind::describe)
        send(kWorkerSocket, Reply{.kind = Reply::Kind::entered});  // loading may hang too
      send(kWorkerSocket, answer(request, tell_parent));
    } catch (const DeviceError& error) {
      die(error.what());
    } catch (const InputError& error) {
      send(kWorkerSocket, Reply{.kind = Reply::Kind::rejected, .error = error.what()});
    } catch (const std::bad_alloc&) {
      send(kWorkerSocket, out_of_memory(request));
    } catch (const std::exception& error) {
      send(kWorkerSocket, Reply{.kind = Reply::Kind::broken, .error = error.what()});
    }
  }
  _exit(0);
}

}  // namespace normcheck
