#pragma once

#include "harness/commands/bisect/symptom.h"
#include "harness/commands/sweep/run_options.h"

namespace normcheck {

// As `git bisect run` reads them.
inline constexpr int kSkip = 125;
inline constexpr int kGiveUp = 128;

struct Search {
  std::string good;
  std::string bad;
  std::string build;
  std::vector<std::string> tests;  // pytest's arguments, in the place of kernels and a suite
  std::optional<Symptom> symptom;  // if none, the first that tells the ends apart, but not speed
  bool takes_slight = false;       // losses of accuracy, which a sum in another order can bring too
  bool is_step = false;
  std::string against;  // for a step: the folder of a good run
};

// These tell of their progress on standard output, and return the exit status. They throw InputError and Interrupted.
int bisect(RunOptions options, const Search& search);
// Judges the working directory as it is.
int bisect_step(RunOptions options, const Search& search);

}  // namespace normcheck
