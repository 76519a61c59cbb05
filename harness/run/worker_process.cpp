#include "harness/run/worker_process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "harness/run/interrupt.h"
#include "harness/worker/worker.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

std::string describe_death(int status) {
  if (WIFSIGNALED(status)) return fmt::format("killed by SIG{}", sigabbrev_np(WTERMSIG(status)));
  return fmt::format("exited with status {}", WEXITSTATUS(status));
}

}  // namespace

void WorkerProcess::start() {
  std::array<int, 2> sockets{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets.data()) != 0) {
    reject("cannot start a worker: {}", std::strerror(errno));
  }
  // What a kernel prints goes to standard error. In a session of its own the worker does not get the terminal's Ctrl-C.
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, sockets[1], kWorkerSocket);
  posix_spawn_file_actions_adddup2(&files, STDERR_FILENO, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);

  std::string name = "normcheck";
  std::string argument = kWorkerArgument;
  const std::array<char*, 3> arguments = {name.data(), argument.data(), nullptr};
  const int error = posix_spawn(&pid_, "/proc/self/exe", &files, &attributes, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  close(sockets[1]);
  socket_ = sockets[0];
  if (error == 0) return;
  close(socket_);
  pid_ = -1;
  reject("cannot start a worker: {}", std::strerror(error));
}

int WorkerProcess::stop() {
  if (pid_ < 0) return 0;
  kill(-pid_, SIGKILL);  // with whatever it has started
  int status = 0;
  waitpid(pid_, &status, 0);
  close(socket_);
  pid_ = -1;
  return status;
}

void WorkerProcess::submit(const Request& request, double timeout) {
  if (pid_ < 0) start();
  timeout_ = timeout;
  kernel_ = 0;
  entered_.reset();
  send(socket_, request);  // if it is dead, listening will tell
}

std::optional<Outcome> WorkerProcess::listen() {
  Reply reply;
  if (!receive(socket_, reply)) return Outcome{.cause = describe_death(stop()), .kernel = kernel_};
  entered_.reset();
  switch (reply.kind) {
    case Reply::Kind::entered:
      kernel_ = reply.kernel;
      entered_ = Clock::now();
      return std::nullopt;
    case Reply::Kind::left: return std::nullopt;
    case Reply::Kind::died: stop(); return Outcome{.cause = reply.error, .kernel = kernel_};
    case Reply::Kind::rejected: throw InputError(reply.error);
    case Reply::Kind::broken: throw std::logic_error(reply.error);
    default: return Outcome{std::move(reply)};
  }
}

std::pair<size_t, Outcome> WorkerProcess::wait_for_any(const std::vector<WorkerProcess*>& workers) {
  constexpr int kTickMilliseconds = 50;
  std::vector<pollfd> sockets;
  sockets.reserve(workers.size());
  for (const WorkerProcess* worker : workers) sockets.push_back({worker->socket_, POLLIN, 0});
  while (!was_interrupted()) {
    if (poll(sockets.data(), sockets.size(), kTickMilliseconds) < 0) continue;
    for (size_t i = 0; i < workers.size(); ++i) {
      WorkerProcess& worker = *workers[i];
      if (sockets[i].revents != 0) {
        if (std::optional<Outcome> outcome = worker.listen()) return {i, std::move(*outcome)};
      } else if (worker.entered_ &&
                 std::chrono::duration<double>(Clock::now() - *worker.entered_).count() > worker.timeout_) {
        worker.stop();
        return {i, {{}, Verdict::timeout, fmt::format("no answer in {} s", spell(worker.timeout_)), worker.kernel_}};
      }
    }
  }
  throw Interrupted();
}

Outcome WorkerProcess::ask(const Request& request, double timeout) {
  submit(request, timeout);
  return wait_for_any({this}).second;
}

}  // namespace normcheck
