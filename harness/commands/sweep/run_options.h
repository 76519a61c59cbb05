#pragma once

#include <map>

#include "harness/cases/declaration.h"
#include "harness/run/shard.h"

namespace normcheck {

// What a user asks for: on the command line, in Python or in a C++ test.
struct RunOptions {
  std::string suite = "quick";  // or a case id
  std::string from;             // a suite that has the saved inputs of that case
  std::vector<std::string> also_judged;
  bool times = false;
  std::optional<double> tighten;  // as time_jobs takes it
  double search = 0;              // seconds, after the suite
  uint64_t seed = 1;
  bool only_searches = false;      // the suite only shows it where to begin
  std::vector<std::string> found;  // the ids of cases that an earlier search failed on, which a search judges first
  std::vector<std::string> impls;
  std::string library;  // the path of a LocalLibrary, in their place
  std::string python;
  std::vector<std::string> ops;
  std::map<std::string, std::string> formula_files;  // that `ops` had, and the operators' names that they gave way to
  std::vector<std::string> dtypes;
  std::vector<std::string> known;
  DeclarationText declared;
  std::optional<Shard> shard;
  int jobs = 0;  // as many as the cores allow
  int threads = 1;
  double timeout = 60;
  bool strict = false;
  std::vector<std::string> fail_on;  // back ends; the failures of the others are then findings
  bool needs_both_passes = false;    // of those in `ops`, in each dtype that the kernel takes in either
  bool may_be_on_gpu = false;        // though the core calls it on the CPU, or is only given its outputs
  bool by_flags = false;             // it comes from the command line, so messages speak of flags
  bool names_commit = true;          // which takes a call of git
};

// Reads the formulas that the options name, as files or through a saved run. Throws InputError.
void read_formulas(RunOptions& options);

}  // namespace normcheck
