// What run.json says of a run.
#pragma once

#include <map>

#include "harness/diagnosis/severity.h"
#include "harness/run/fingerprint.h"

namespace normcheck {

inline constexpr int kRunFormatVersion = 1;
inline constexpr const char* kFoundSuite = "found.toml";
inline constexpr std::string_view kWatch = "watch";
inline constexpr std::string_view kPytest = "pytest";

struct ListedBackend {
  std::string version;
  std::string unavailable;  // why; empty if it loaded
  std::string given_as;
  std::string device;
  bool is_emulated = false;
};

// The results of one kernel and operator that fail for one cause.
struct ListedFailure {
  [[nodiscard]] std::string heading() const;  // "layer_norm f32, bf16: y, rstd"
  [[nodiscard]] std::string extent() const;   // "not finite, in 12 cases"
  // To sort by. Crashes and faults of memory come first, and wrong values that were not weighed last.
  [[nodiscard]] double weight() const;
  // A line each for its harm, its region, its likely cause and the advice, as far as it has them.
  [[nodiscard]] std::vector<std::string> diagnosis() const;

  std::string impl;
  std::string op;
  std::vector<std::string> dtypes;
  std::vector<std::string> outputs;
  std::string verdict;
  std::string cause;
  int64_t cases = 1;
  std::string smallest;
  std::string region;
  std::string likely_cause;  // the name of a cause
  std::string advice;
  bool was_examined = false;  // causes were tested on it
  std::string worst;          // of the smallest case: "y[0,3]  got 1.5   exact 1.25   allowed 1.24 to 1.26"
  std::string configs;        // of Triton, with which that case fails, if not with all
  std::string replay;         // a command
  std::string hint;           // where no command repeats it, what does
  std::string traceback;
  Severity severity;
};

// What a record of known failures has met.
struct KnownCount {
  std::string impl;
  std::string reason;
  std::string place;
  int64_t judged = 0;  // results in its region
  int64_t matched = 0;
  int64_t worse = 0;
  bool has_older_ceiling = false;
};

struct ListedCall {
  std::string id;     // of its rows
  std::string title;  // "call 12: layers.0.mlp, mm, at model.py:31"
};

// Numbers of cases, by kernel and then by some name.
using CaseCounts = std::map<std::string, std::map<std::string, int64_t>>;

struct Manifest {
  // It may have been edited, so a field of the wrong kind counts as absent. Throws InputError.
  static Manifest parse(std::string_view text);
  // With the lines that follow from the rest.
  [[nodiscard]] std::string json(const std::string& conclusion, const std::vector<std::string>& warnings) const;
  [[nodiscard]] bool is_part() const { return !shard.empty() && !shard.ends_with("/1"); }
  // Its rows are calls that a user's program made, which no case id can repeat.
  [[nodiscard]] bool has_calls() const { return !made_by.empty(); }

  bool exists = false;
  std::string normcheck;
  std::string made_by;            // kWatch or kPytest; empty for a sweep
  std::vector<ListedCall> calls;  // of a watched model, in their order
  std::string suite;
  std::vector<std::string> suites;  // as they were given; in a benchmark the first is the one that was timed
  int64_t cases = 0;
  std::vector<std::string> ops;  // of those cases
  bool complete = true;
  std::vector<std::string> files;
  std::string finished;
  int64_t nanosecond = 0;  // within that second
  double seconds = 0;
  std::string commit;
  std::string cpu;
  int64_t cores = 0;
  std::string system;
  int64_t threads = 0;
  std::map<std::string, ListedBackend> backends;
  std::map<std::string, int64_t> verdicts;
  std::map<std::string, int64_t> rows;  // of each table, so that one that was cut short shows
  std::vector<ListedFailure> failures;
  int64_t certified_rows = 0;
  double reference_share = 0;
  std::map<std::string, bool> judged;  // each thing that was asked for, in words, and whether there is evidence of it
  Fingerprint fingerprint;
  std::string replay_flags;
  std::string shard;
  int64_t searched = 0;  // of the cases, those that a search drew
  int64_t seed = 0;      // of that search

  bool strict = false;
  std::vector<std::string> fail_on;  // back ends; if there are any, the failures of the others are findings
  std::vector<KnownCount> known;
  std::vector<std::string> notices;  // the warnings that follow from nothing else here
  // These four are of the user's own kernels.
  CaseCounts refused;           // at run time, by the reason given
  CaseCounts undeclared;        // not given to it, by the one feature that it lacks
  CaseCounts promises_checked;  // by the contract's field
  CaseCounts promises_refused;
  std::map<std::string, std::string> domains;   // by operator: where a formula is undefined, and what was done about it
  std::map<std::string, std::string> formulas;  // the text of each, by its operator's name
};

}  // namespace normcheck
