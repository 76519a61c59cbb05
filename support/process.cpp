#include "support/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <thread>

#include "support/input_error.h"
#include "support/interrupt.h"
#include "support/text.h"

namespace normcheck {
namespace {

// A file in memory, and not a pipe, which a compiler's server would hold open after the build.
struct Capture {
  ~Capture() { close(file); }

  [[nodiscard]] std::string text() const {
    std::string text(std::max<off_t>(lseek(file, 0, SEEK_END), 0), '\0');
    text.resize(std::max<ssize_t>(pread(file, text.data(), text.size(), 0), 0));
    return text.substr(0, text.find_last_not_of('\n') + 1);
  }

  const int file = memfd_create("output", MFD_CLOEXEC);
};

// Gives its status as waitpid does. `stop` is called from the moment of an interrupt on.
int wait_for(pid_t child, const std::function<void()>& stop) {
  constexpr std::chrono::microseconds kLongestNap(20'000);
  int status = 0;
  for (std::chrono::microseconds nap(100); waitpid(child, &status, WNOHANG) == 0;
       nap = std::min(nap * 9 / 8, kLongestNap)) {
    if (was_interrupted()) stop();
    std::this_thread::sleep_for(nap);
  }
  return status;
}

[[noreturn]] void work_and_exit(const std::function<int()>& work, int errors) {
  int status = 1;
  std::string error;
  try {
    status = work();
  } catch (const InputError& refusal) {
    error = refusal.what();
  } catch (const std::exception& fault) {
    error = std::string("internal error, so no verdict stands: ") + fault.what();
  } catch (const Interrupted&) {
    error = "it was interrupted";
  }
  std::fflush(nullptr);
  _exit(write(errors, error.data(), error.size()) < 0 ? 1 : status);
}

}  // namespace

pid_t start_program(std::vector<std::string> words, const std::vector<Redirection>& redirections,
                    const std::filesystem::path& folder, std::string setting) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  for (const auto& [ours, theirs] : redirections) posix_spawn_file_actions_adddup2(&files, ours, theirs);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  if (!folder.empty()) posix_spawn_file_actions_addchdir_np(&files, folder.c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  std::vector<char*> environment(setting.empty() ? 0 : 1, setting.data());
  const std::string name = setting.substr(0, setting.find('=')) + '=';
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!std::string_view(*entry).starts_with(name)) environment.push_back(*entry);
  }
  environment.push_back(nullptr);
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &files, &attributes, arguments.data(), environment.data());
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) reject("cannot start {}: {}", words[0], std::strerror(error));
  return child;
}

Ended run_program(const std::vector<std::string>& words, const std::filesystem::path& folder) {
  const Capture output;
  const Capture errors;
  const bool may_be_stopped = !was_interrupted();  // an interrupted run still asks git for its commit
  int status = 0;
  try {
    const pid_t child = start_program(words, {{output.file, STDOUT_FILENO}, {errors.file, STDERR_FILENO}}, folder);
    status = wait_for(child, [&] { return may_be_stopped && kill(-child, SIGKILL) == 0; });
  } catch (const InputError& error) {
    return {false, "", error.what()};
  }
  if (may_be_stopped && was_interrupted()) throw Interrupted();
  return {status == 0, output.text(), errors.text()};
}

int run_in_view(const std::vector<std::string>& words) {
  constexpr int kTriesToAsk = 10;  // so that a build can remove what it has half written
  constexpr int kBySignal = 128;
  std::fflush(nullptr);
  const pid_t child = start_program(words, {});
  int tries = 0;
  const int status = wait_for(child, [&] {
    if (tries == 0) kill(-child, SIGTERM);
    if (++tries > kTriesToAsk) kill(-child, SIGKILL);
  });
  if (tries > 0) kill(-child, SIGKILL);
  throw_if_interrupted();
  return WIFSIGNALED(status) ? kBySignal + WTERMSIG(status) : WEXITSTATUS(status);
}

int run_in_copy(const std::function<int()>& work) {
  throw_if_interrupted();
  const Capture error;
  std::fflush(nullptr);
  // The signal itself may reach the copy too, and a second one would end it before it has saved anything.
  std::signal(SIGUSR1, [](int) { note_interrupt(SIGTERM); });
  const pid_t child = fork();
  if (child < 0) reject("cannot start a process: {}", std::strerror(errno));
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    work_and_exit(work, error.file);
  }
  bool is_told = false;
  const int status = wait_for(child, [&] { is_told = is_told || kill(child, SIGUSR1) == 0; });
  throw_if_interrupted();
  if (WIFSIGNALED(status)) reject("it was killed by SIG{}", sigabbrev_np(WTERMSIG(status)));
  if (!error.text().empty()) reject("{}", error.text());
  return WEXITSTATUS(status);
}

std::string git(const std::filesystem::path& folder, const std::vector<std::string>& words) {
  const Ended ended = run_program(std::vector<std::string>{"git"} + words, folder);
  if (!ended.is_ok) reject("git {} failed: {}", join(words, " "), ended.errors);
  return ended.output;
}

void tolerate_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);  // which takes the lowest free descriptor
  }
  std::signal(SIGPIPE, [](int) {});  // unlike SIG_IGN, a handler is not inherited by a build's commands
}

}  // namespace normcheck
