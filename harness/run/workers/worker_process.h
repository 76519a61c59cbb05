#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <optional>
#include <set>

#include "harness/run/workers/messages.h"

namespace normcheck {

// How a request ended: with a reply, or with the worker's death.
struct Outcome {
  std::optional<Reply> reply;
  Verdict verdict = Verdict::crash;  // or timeout; or fail, if it strayed from a tensor
  std::string cause;
  size_t kernel = 0;   // the last that was entered
  bool slow = false;   // a first call needed more than the timeout
  std::string config;  // that the kernel was given
};

// The parent's handle on a worker. It starts one when it is first needed, and again after a death or for
// another host or alias. For kThisProcess it starts none, and calls the dispatcher.
class WorkerProcess {
 public:
  WorkerProcess() = default;
  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  ~WorkerProcess() { stop(); }

  // `timeout` is in seconds, for each stay in a kernel's code. A Python kernel may compile in its first call
  // in a worker, so that gets ten times as long.
  void submit(const Request& request, double timeout, Dispatcher dispatcher = nullptr);
  // Waits until one of the busy `workers` has an outcome. Throws Interrupted, and what the worker threw.
  static std::pair<size_t, Outcome> wait_for_any(const std::vector<WorkerProcess*>& workers);
  // Both in one.
  Outcome ask(const Request& request, double timeout, Dispatcher dispatcher = nullptr);

  [[nodiscard]] const std::string& host() const { return host_; }
  // Halts all its threads until the next request.
  void pause();
  // Returns the status from waitpid.
  int stop();

 private:
  using Clock = std::chrono::steady_clock;

  void start(int gpu);
  std::optional<Outcome> listen();
  [[nodiscard]] double seconds_inside() const;

  pid_t pid_ = -1;
  int socket_ = -1;
  std::string host_;
  std::string alias_;
  std::function<Reply()> answer_here_;
  std::vector<std::string> kernels_;  // of the request
  std::set<std::string> called_;
  std::set<std::string> taught_;  // the operators that it knows
  bool paused_ = false;
  bool slow_ = false;
  double timeout_ = 0;
  double allowed_ = 0;  // for this stay
  size_t kernel_ = 0;
  std::string config_;
  std::optional<Clock::time_point> entered_;
};

}  // namespace normcheck
