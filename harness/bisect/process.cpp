#include "harness/bisect/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>

#include "harness/run/interrupt.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

// The output goes to a file in memory: a compiler's server may outlive the build, and would hold a pipe open.
Ended run_with(std::vector<std::string> words, const std::filesystem::path& folder, bool keeps_errors) {
  const int output = memfd_create("output", MFD_CLOEXEC);
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  if (keeps_errors) {
    posix_spawn_file_actions_adddup2(&files, output, STDERR_FILENO);
  } else {
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  }
  posix_spawn_file_actions_addchdir_np(&files, folder.c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  pid_t child = 0;
  const int error = posix_spawnp(&child, arguments[0], &files, &attributes, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&files);
  posix_spawnattr_destroy(&attributes);

  int status = 0;
  while (error == 0 && waitpid(child, &status, WNOHANG) == 0) {
    if (was_interrupted()) kill(-child, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  std::string text(std::max<off_t>(lseek(output, 0, SEEK_END), 0), '\0');
  text.resize(std::max<ssize_t>(pread(output, text.data(), text.size(), 0), 0));
  close(output);
  if (was_interrupted()) throw Interrupted();
  if (error != 0)
    return {false, fmt::format("cannot start {} in {}: {}", words[0], folder.string(), std::strerror(error))};
  return {status == 0, text.substr(0, text.find_last_not_of('\n') + 1)};
}

}  // namespace

Ended run_program(const std::vector<std::string>& words, const std::filesystem::path& folder) {
  return run_with(words, folder, true);
}

std::string git(const std::filesystem::path& folder, std::vector<std::string> words) {
  words.insert(words.begin(), "git");
  const Ended ended = run_with(words, folder, false);
  if (!ended.is_ok) reject("{} failed: {}", join(words, " "), run_program(words, folder).output);
  return ended.output;
}

}  // namespace normcheck
