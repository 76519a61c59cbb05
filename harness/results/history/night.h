// What the history keeps of a run: a few figures for each kernel, operator and dtype.
#pragma once

#include "harness/results/saved_run.h"

namespace normcheck {

// One thing that is followed from night to night.
struct Measure {
  auto operator<=>(const Measure&) const = default;
  [[nodiscard]] bool is_time() const { return output.empty(); }

  std::string impl;
  std::string op;
  std::string dtype;
  std::string output;  // whose error it is; empty for the warm time
  std::string part;    // a timed case, or a class of widths; empty for all cases together
  std::string basis;   // a hash of what must stay the same: the cases, and the contract or the machine
};

// Geometric means over the cases.
struct Reading {
  double value;    // the score, or nanoseconds
  double vs_copy;  // 1 for a score
  double spread;   // the half width of a time's interval, as a logarithm
  int64_t cases;
};

struct Night {
  std::string name;  // of its file or folder
  std::string commit;
  std::string finished;
  std::string build;                         // the command, if it is known
  std::map<std::string, std::string> flags;  // that run each kernel
  std::vector<std::pair<Measure, Reading>> readings;
};

Night night_of(const SavedRun& run);

// All of these throw InputError.

// Adds it to a folder, as a file with the next number.
void keep_night(const Night& night, const std::filesystem::path& folder);
// Each path is a run, a kept night, or a folder of either. Those of a folder come oldest first.
std::vector<std::filesystem::path> nights_in(const std::vector<std::string>& paths);
Night read_night(const std::filesystem::path& path);

}  // namespace normcheck
