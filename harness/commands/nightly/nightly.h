// Builds, judges, times and searches; compares with a baseline and with the earlier nights; and leaves the reports.
#pragma once

#include <filesystem>

#include "harness/commands/sweep/run_options.h"

namespace normcheck {

struct NightlyOptions {
  // Under Slurm the same command runs again in each job, for a part of the work.
  enum class Part { all, shard, gather };

  [[nodiscard]] std::filesystem::path shard_folders() const { return out / "slurm-shards"; }

  RunOptions run;               // its suite is the one that is judged
  std::string timed = "speed";  // empty for none
  std::optional<double> search;
  std::optional<uint64_t> seed;
  std::string build;
  std::string also;
  std::string versus;
  std::filesystem::path out;
  std::filesystem::path baseline;  // empty unless it was named
  std::filesystem::path history;
  bool resumes = false;
  bool accepts = false;

  int shards = 0;
  std::vector<std::string> sbatch_flags;
  bool waits = true;
  Part part = Part::all;
  std::vector<std::string> words;  // of the command line, after the program
};

// Tells of its progress, and returns the exit status. Throws InputError for bad usage, and Interrupted.
int nightly(NightlyOptions options);

}  // namespace normcheck
