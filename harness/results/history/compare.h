#pragma once

#include "harness/results/history/statistics.h"

namespace normcheck {

// Those before `fixed` are for the worse.
enum class Change {
  newly_failing,
  failing_worse,
  less_accurate,
  no_longer_checked,
  slower,
  speed_not_decided,  // a warning, which only a strict run fails on
  fixed,
  more_accurate,
  bits_changed,
  newly_checked,
  faster,
};

std::string_view name_of(Change change);  // "less accurate, though still passing"

// One kind of change in one kernel, operator and dtype.
struct Finding {
  [[nodiscard]] bool is_of_speed() const {
    return change == Change::slower || change == Change::faster || change == Change::speed_not_decided;
  }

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
  // The smallest slowdown that could have been seen, as a sentence. Empty if no timings were compared.
  [[nodiscard]] std::string sensitivity() const;
  // "speed is not decided in 3 of 40 warm timings, ..."; empty if it is decided in all.
  [[nodiscard]] std::string caveat() const;

  std::vector<std::string> notes;  // how the runs differ apart from their results: machine, versions, suite
  std::vector<Finding> findings;   // in the order of Change
  int64_t results = 0;             // that both runs decided, with evidence
  int64_t timings = 0;
  int64_t new_timings = 0;      // that only the later run has
  std::vector<double> visible;  // for each warm timing, the least slowdown that would show, as a factor
  std::vector<double> hidden;   // for each that is not decided, the largest that could be there
  bool judges_speed = true;     // not across machines
  bool is_whole = true;         // the later run was not interrupted
};

// The back ends `old` and `new` of one run, as two runs of the same kernels. None unless it has both.
std::optional<std::pair<SavedRun, SavedRun>> old_and_new(const SavedRun& run);

// Throws InputError if the earlier run has decided nothing.
Comparison compare(const SavedRun& before, const SavedRun& after);

// For a terminal, without the conclusion.
std::string describe(const Comparison& comparison);

}  // namespace normcheck
