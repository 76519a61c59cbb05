#include "harness/run/workers/worker_process.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <utility>

#include "harness/run/call/strays.h"
#include "harness/run/device/devices.h"
#include "support/changed.h"
#include "support/files/text_file.h"
#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/process.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::string describe_death(int status) {
  if (WIFSIGNALED(status)) return fmt::format("killed by SIG{}", sigabbrev_np(WTERMSIG(status)));
  return fmt::format("exited with status {}", WEXITSTATUS(status));
}

// A wheel has this folder inside the Python package, and a build has the package in it.
std::vector<std::string> worker_command(const std::string& host) {
  const std::filesystem::path home = program_folder();
  if (host.empty()) {
    // Without binfmt_misc, an emulated program cannot start its own kind.
    if (const char* emulator = std::getenv("NORMCHECK_EMULATOR"); emulator != nullptr && *emulator != '\0')
      return {emulator, home / "normcheck", kWorkerArgument};
    // This very file, even if a build has replaced it since.
    const bool is_program = std::filesystem::read_symlink("/proc/self/exe").parent_path() == home;
    return {is_program ? "/proc/self/exe" : home / "normcheck", kWorkerArgument};
  }
  return {host, "-c",
          "import sys; sys.path.insert(0, sys.argv[1]); import normcheck._worker as w; del sys.path[0]; w.serve()",
          std::filesystem::exists(home / "python") ? home / "python" : home.parent_path().parent_path()};
}

}  // namespace

// The GPU is chosen before the worker starts, since Python copies the environment then, and PyTorch reads that copy.
void WorkerProcess::start(int gpu) {
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0) {
    reject("cannot start a worker: {}", std::strerror(errno));
  }
  try {
    // What a kernel prints goes to standard error.
    pid_ = start_program(worker_command(host_), {{sockets[1], kWorkerSocket}, {STDERR_FILENO, STDOUT_FILENO}}, {},
                         gpu < 0 ? "" : setting_for_gpu(gpu));
  } catch (const InputError&) {
    for (const int socket : sockets) close(socket);
    throw;
  }
  close(sockets[1]);
  socket_ = sockets[0];
}

void WorkerProcess::pause() { paused_ = pid_ > 0 && kill(-pid_, SIGSTOP) == 0; }

int WorkerProcess::stop() {
  if (pid_ < 0) return 0;
  kill(-pid_, SIGKILL);  // with whatever it has started
  int status = 0;
  waitpid(pid_, &status, 0);
  close(socket_);
  pid_ = -1;
  called_.clear();
  taught_.clear();
  return status;
}

void WorkerProcess::submit(const Request& request, double timeout, Dispatcher dispatcher) {
  const std::string alias = request.kernels.empty() ? alias_ : request.kernels.front().alias;
  if (request.host != host_ || alias != alias_) stop();
  alias_ = alias;
  host_ = request.host;
  if (host_ == kThisProcess) {
    answer_here_ = std::bind_front(dispatcher, request);
    return;
  }
  if (pid_ < 0) start(request.gpu);
  if (std::exchange(paused_, false)) kill(-pid_, SIGCONT);
  if (request.kind == Request::Kind::describe) kernels_ = {request.path};
  if (!request.kernels.empty()) kernels_.clear();
  for (const KernelInfo& kernel : request.kernels) kernels_.push_back(kernel.name + " " + kernel.op);
  slow_ = false;
  timeout_ = timeout;
  kernel_ = 0;
  config_.clear();
  entered_.reset();
  std::vector<std::string> ops = request.ops;
  for (const KernelInfo& kernel : request.kernels) ops.push_back(kernel.op);
  std::erase_if(ops, [&](const std::string& op) { return !taught_.insert(op).second; });
  if (const auto formulas = formulas_of(ops); !formulas.empty())
    send(socket_, Request{.kind = Request::Kind::learn, .formulas = formulas});
  send(socket_, request);  // if it is dead, listening will tell
}

double WorkerProcess::seconds_inside() const {
  return entered_ ? std::chrono::duration<double>(Clock::now() - *entered_).count() : 0;
}

std::optional<Outcome> WorkerProcess::listen() {
  constexpr double kFirstCallFactor = 10;
  Reply reply;
  if (!receive(socket_, reply)) {
    const int status = stop();
    const std::string_view stray = stray_behind(status);
    return stray.empty() ? Outcome{{}, Verdict::crash, describe_death(status), kernel_}
                         : Outcome{{}, Verdict::fail, std::string(stray), kernel_};
  }
  slow_ = slow_ || seconds_inside() > timeout_;
  entered_.reset();
  switch (reply.kind) {
    case Reply::Kind::entered:
      kernel_ = reply.kernel;
      config_ = reply.config;
      allowed_ =
          (!host_.empty() && called_.insert(kernels_.at(kernel_) + config_).second ? kFirstCallFactor : 1) * timeout_;
      entered_ = Clock::now();
      return std::nullopt;
    case Reply::Kind::left: return std::nullopt;
    case Reply::Kind::died:
      stop();
      return Outcome{.cause = valid_utf8(reply.error),
                     .kernel = reply.kernel < kernels_.size() ? reply.kernel : kernel_};
    case Reply::Kind::rejected: throw InputError(reply.error);
    case Reply::Kind::broken: throw std::logic_error(reply.error);
    default: return Outcome{.reply = std::move(reply), .slow = slow_};
  }
}

std::pair<size_t, Outcome> WorkerProcess::wait_for_any(const std::vector<WorkerProcess*>& workers) {
  constexpr int kTickMilliseconds = 50;
  if (workers[0]->host_ == kThisProcess && !was_interrupted()) return {0, {workers[0]->answer_here_()}};
  std::vector<pollfd> sockets;
  sockets.reserve(workers.size());
  for (const WorkerProcess* worker : workers) sockets.push_back({worker->socket_, POLLIN, 0});
  while (!was_interrupted()) {
    if (poll(sockets.data(), sockets.size(), kTickMilliseconds) < 0) continue;
    for (size_t i = 0; i < workers.size(); ++i) {
      WorkerProcess& worker = *workers[i];
      if (sockets[i].revents != 0) {
        if (std::optional<Outcome> outcome = worker.listen())
          return {i, changed(std::move(*outcome), &Outcome::config, worker.config_)};
      } else if (worker.seconds_inside() > worker.allowed_) {
        worker.stop();
        return {i,
                {{},
                 Verdict::timeout,
                 fmt::format("no answer in {} s", to_text(worker.allowed_)),
                 worker.kernel_,
                 worker.allowed_ > worker.timeout_,
                 worker.config_}};
      }
    }
  }
  throw Interrupted();
}

Outcome WorkerProcess::ask(const Request& request, double timeout, Dispatcher dispatcher) {
  submit(request, timeout, dispatcher);
  return wait_for_any({this}).second;
}

}  // namespace normcheck
