// What the history keeps of a run: a few figures for each kernel, operator and dtype.
#pragma once

#include "harness/results/saved_run.h"

namespace normcheck {

// The least factor by which a figure must move over the nights to be told of.
inline constexpr double kLeastDrift = 1.1;

// One thing that is followed from night to night.
struct Measure {
  auto operator<=>(const Measure&) const = default;
  [[nodiscard]] bool is_time() const { return output.empty(); }

  std::string impl;
  std::string op;
  std::string dtype;
  std::string output;  // whose error it is; empty for the warm time
  std::string part;    // a timed case, or a class of widths; empty for all cases together
  std::string basis;   // a hash of what must stay the same: the cases, and the contract and the bounds or the machine
};

// Geometric means over the cases.
struct Measurement {
  double value;    // the score, or nanoseconds
  double vs_copy;  // 1 for a score
  double spread;   // the half width of a time's interval, as a logarithm
  int64_t cases;
  int64_t failures = 0;  // among them, known or not
};

struct Night {
  [[nodiscard]] auto time() const { return std::tie(finished, nanosecond); }

  std::string name;  // of its file or folder
  std::string commit;
  std::string finished;
  int64_t nanosecond = 0;
  std::string build;                         // the command, if it is known
  std::vector<std::string> suites;           // see Manifest
  std::map<std::string, std::string> flags;  // that run each kernel
  std::vector<std::pair<Measure, Measurement>> measurements;
};

Night night_of(const SavedRun& run);

}  // namespace normcheck
