// A run's rows, by kernel, operator and dtype: the unit that every report counts in.
#pragma once

#include "harness/history/saved_run.h"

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
  std::string_view impl;
  std::string_view op;
  std::string_view dtype;
  std::vector<const AccuracyRow*> rows;
  Tally tally;
  double worst_pass = kNoFigure;  // score
};

// In the order of their names.
std::vector<Group> groups_of(const SavedRun& run);

// How often each cause comes with this verdict: "bound too wide (12); ...", the most frequent first.
std::string frequent_causes(const std::vector<const Group*>& groups, Verdict verdict);

}  // namespace normcheck
