// A folder of inputs for hardware that we cannot call, and its index.
#pragma once

#include "harness/cases/case.h"
#include "harness/commands/sweep/run_options.h"

namespace normcheck {

inline constexpr const char* kDumpIndex = "cases.json";

struct Dumped {
  size_t cases;
  size_t left_out;  // since they need what is not declared, or a layout that files do not have
  std::vector<std::string> warnings;
};

// A file with this ending for each case. Throws InputError.
Dumped dump(const RunOptions& options, const std::filesystem::path& folder, const std::string& ending);

// Where a dump keeps the saved inputs of a case that has any.
std::filesystem::path saved_inputs_beside(std::filesystem::path file);

struct DumpIndex {
  // Throws InputError.
  static DumpIndex read(const std::filesystem::path& folder);

  DeclarationText declared;
  std::vector<std::pair<std::filesystem::path, std::string>> cases;  // with their ids
};

}  // namespace normcheck
