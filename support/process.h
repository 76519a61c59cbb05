#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace normcheck {

// The child's descriptor `theirs` is a copy of `ours`.
struct Redirection {
  int ours;
  int theirs;
};

// Starts a program with no standard input. It gets a session of its own, so the terminal's Ctrl-C does not reach it,
// and kill(-pid) ends all that it has started. `setting`, as in NAME=VALUE, changes its environment. Throws InputError.
pid_t start_program(std::vector<std::string> words, const std::vector<Redirection>& redirections,
                    const std::filesystem::path& folder = {}, std::string setting = "");

struct Ended {
  bool is_ok;
  std::string output;  // without the last line end
  std::string errors;
};

// Runs a program in `folder` to its end. An interrupt kills it, and throws Interrupted.
Ended run_program(const std::vector<std::string>& words, const std::filesystem::path& folder = {});

// The same with our own standard output and error. Gives its status as a shell would.
int run_in_view(const std::vector<std::string>& words);

// Runs `work` in a copy of this process, which must have no other thread, so that this one outlives whatever kills it.
// Gives what `work` returns. The copy is told of an interrupt, and ends with this process. Throws InputError if `work`
// does, or if the copy is killed; and Interrupted.
int run_in_copy(const std::function<int()>& work);

// What git prints. Throws InputError if it fails.
std::string git(const std::filesystem::path& folder, const std::vector<std::string>& words);

// Makes a closed or broken standard stream harmless: no file takes its descriptor, and no write to it ends the program.
void tolerate_closed_streams();

}  // namespace normcheck
