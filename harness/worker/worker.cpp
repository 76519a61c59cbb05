#include "harness/worker/worker.h"

#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "harness/judge/certify.h"
#include "harness/timing/stage.h"
#include "harness/worker/library.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

[[noreturn]] void die(const std::string& cause) {
  std::fflush(stdout);
  send(kWorkerSocket, Reply{.kind = Reply::Kind::died, .error = cause});
  _exit(1);
}

void watch(size_t kernel, const std::function<void()>& code) {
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

Reply judge_case(const Request& request) {
  const Case subject = Case::parse(request.subject);
  Reply reply{.results = run_trial(subject, request.kernels, request.threads, watch)};
  if (request.certify) {
    const Contract contract = Contract::parse(request.kernels.front().contract);
    reply.reference_share = certify_row(subject, readings(subject.problem(), contract).back());
  }
  return reply;
}

Reply answer(const Request& request, std::unique_ptr<Stage>& stage) {
  choose_gpu(request.gpu);
  switch (request.kind) {
    case Request::Kind::describe:
      send(kWorkerSocket, Reply{.kind = Reply::Kind::entered});  // loading may hang too
      return {.backend = describe_library(request.subject)};
    case Request::Kind::judge: return judge_case(request);
    case Request::Kind::stage:
      stage.reset();
      stage = std::make_unique<Stage>(Case::parse(request.subject), request.kernels, request.threads, watch);
      return {};
    default: return stage->time(request.kind == Request::Kind::time_cold);
  }
}

}  // namespace

void serve() {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  fcntl(kWorkerSocket, F_SETFD, FD_CLOEXEC);
  // The reference makes and frees rows all the time. By default each wide one would be fresh pages from the system.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);

  std::unique_ptr<Stage> stage;
  for (Request request; receive(kWorkerSocket, request);) {
    try {
      send(kWorkerSocket, answer(request, stage));
    } catch (const DeviceError& error) {
      die(error.what());
    } catch (const InputError& error) {
      send(kWorkerSocket, Reply{.kind = Reply::Kind::rejected, .error = error.what()});
    } catch (const std::bad_alloc&) {
      send(kWorkerSocket, Reply{.kind = Reply::Kind::rejected, .error = request.subject + ": out of memory"});
    } catch (const std::exception& error) {
      send(kWorkerSocket, Reply{.kind = Reply::Kind::broken, .error = error.what()});
    }
  }
  _exit(0);
}

}  // namespace normcheck
