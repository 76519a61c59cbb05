#pragma once

#include "harness/results/saved_run.h"

namespace normcheck {

inline constexpr std::string_view kJournalName = ".journal";

// The folder that a run is to be saved in, held against other runs. Until the run is saved whole the folder has a
// journal, even an empty one, which tells readers that the files there are older.
class RunFolder {
 public:
  // Throws InputError if it cannot be written to, or if another run has it.
  explicit RunFolder(std::filesystem::path path);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  // For a run that was refused before it had the folder. It does nothing where there are no older files.
  static void mark_unfinished(const std::filesystem::path& path);

  [[nodiscard]] std::filesystem::path journal() const { return path_ / kJournalName; }
  // Throws InputError, and then the older files are still whole.
  void save(const Files& files, bool is_whole = true);

 private:
  std::filesystem::path path_;
  bool is_new_;
  int lock_ = -1;
};

}  // namespace normcheck
