// A run's rows, by kernel, operator and dtype: the unit that every report counts in.
#pragma once

#include "harness/results/evidence.h"
#include "harness/results/saved_run.h"

namespace normcheck {

struct Tally {
  int64_t& operator[](Verdict verdict) { return counts[static_cast<size_t>(verdict)]; }
  int64_t operator[](Verdict verdict) const { return counts[static_cast<size_t>(verdict)]; }
  Tally& operator+=(const Tally& other);
  // Of the verdicts for which `is` holds.
  [[nodiscard]] int64_t count(bool (*is)(Verdict)) const;
  [[nodiscard]] std::string text() const;  // "12 pass, 3 fail"

  std::array<int64_t, kVerdictNames.size()> counts{};
};

inline constexpr std::array kShownVerdicts = {Verdict::pass,        Verdict::fail,  Verdict::known,  Verdict::undecided,
                                              Verdict::unsupported, Verdict::crash, Verdict::timeout};

struct Group {
  [[nodiscard]] bool is_judged() const { return has_evidence && gaps.empty(); }

  std::string_view impl;
  std::string_view op;
  std::string_view dtype;
  std::vector<const AccuracyRow*> rows;
  Tally tally;
  double worst_pass = kNoFigure;  // score
  int64_t cases = 0;              // for which the kernel gave any output, or crashed
  bool has_evidence = false;      // of any output
  std::vector<Gap> gaps;
};

// In the order of their names.
std::vector<Group> groups_of(const SavedRun& run);

// "a (12); b (3); 2 more": the most frequent first.
std::string most_frequent(const std::map<std::string, int64_t>& counts);
// How often each cause comes with this verdict, in that form.
std::string frequent_causes(const std::vector<const Group*>& groups, Verdict verdict);

}  // namespace normcheck
