#pragma once

#include "harness/results/saved_run.h"

namespace normcheck {

// Those before `fixed` are for the worse.
enum class Change {
  newly_failing,
  failing_worse,
  less_accurate,
  no_longer_checked,
  slower,
  fixed,
  more_accurate,
  bits_changed,
  newly_checked,
  faster,
};

std::string_view name_of(Change change);  // "less accurate, though still passing"

// One kind of change in one kernel, operator and dtype.
struct Finding {
  Change change;
  std::string impl;
  std::string op;
  std::string dtype;
  std::vector<std::string> outputs;
  std::vector<std::string> cases;  // that show it, the clearest first
  std::string figures;             // "fail (not finite), was pass", of the first case or of all together
  bool is_in_both = true;          // both runs have a row for the first case
  bool is_worse = false;           // and so it fails the comparison
};

struct Comparison {
  [[nodiscard]] bool is_worse() const;
  // "WORSE: newly failing, slower", or "NO WORSE"; then what could not be judged.
  [[nodiscard]] std::string conclusion() const;

  std::vector<std::string> notes;  // how the runs differ apart from their results: machine, versions, suite
  std::vector<Finding> findings;   // in the order of Change
  int64_t results = 0;             // that both runs decided, with evidence
  int64_t timings = 0;
  int64_t new_timings = 0;   // that only the later run has
  bool judges_speed = true;  // not across machines
  bool is_whole = true;      // the later run was not interrupted
};

// Throws InputError if the earlier run has decided nothing.
Comparison compare(const SavedRun& before, const SavedRun& after);

// For a terminal, without the conclusion.
std::string describe(const Comparison& comparison);

}  // namespace normcheck
