#pragma once

#include "harness/commands/bisect/symptom.h"
#include "harness/commands/sweep/run_options.h"

namespace normcheck {

// A commit says nothing either way: it does not build, or its kernel does not load or import.
struct Untestable {
  std::string reason;
};

// Builds and runs what lies in a folder.
struct Sampler {
  // Throws InputError for what is wrong with the options at any commit.
  void check_options() const;
  // These throw Untestable and Interrupted.
  void build(const std::filesystem::path& folder) const;
  // The whole suite, or the reproducer's cases alone.
  [[nodiscard]] SavedRun run(const Reproducer* reproducer, bool explains = false) const;

  RunOptions options;
  std::string build_command;
  std::vector<std::string> tests;
};

}  // namespace normcheck
