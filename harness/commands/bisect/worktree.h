#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace normcheck {

// A new folder in the temporary one, which goes with all that is in it.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::filesystem::path path;
};

// A second checkout of the repository around the working directory. It borrows the commits and writes nothing there,
// so not even a kill leaves a trace in the user's. All of it may throw InputError.
class Worktree {
 public:
  // It is made at `place`.
  Worktree(std::filesystem::path place, std::vector<std::string> ends);

  // What --impl is to mean here: a file of the repository becomes that of this checkout. A Python file that is not in
  // the history of both ends is the user's own, and is copied to every commit.
  std::string adopt(const std::string& impl);
  void check_out(const std::string& commit);

  const std::filesystem::path origin;  // the root of the user's checkout
  const std::filesystem::path root;
  const std::filesystem::path folder;  // here, what the working directory is there

 private:
  // Within the repository; empty for a file outside it.
  [[nodiscard]] std::filesystem::path inside(const std::filesystem::path& file) const;
  std::filesystem::path adopt_source(const std::filesystem::path& file);
  void check_out_submodules(const std::filesystem::path& within) const;

  std::vector<std::string> ends_;
  std::vector<std::filesystem::path> adapters_;
  std::vector<std::filesystem::path> products_;  // of a build
};

}  // namespace normcheck
