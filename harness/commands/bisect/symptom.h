#pragma once

#include <set>

#include "harness/results/history/compare.h"

namespace normcheck {

// What a bisection looks for, in the order in which they are tried.
enum class Symptom { fail, accuracy, speed, bits };

inline constexpr std::array<std::string_view, 4> kSymptomNames = {"fail", "accuracy", "speed", "bits"};

bool shows(const Finding& finding, Symptom symptom);
// A rise of the mean error that `trend` follows, though it is too small for `compare` to be sure of.
std::optional<Finding> slight_loss(const SavedRun& good, const SavedRun& bad);

// One symptom of one kernel, on the few cases that show it best.
class Reproducer {
 public:
  Reproducer(Symptom symptom, const Finding& finding);

  // How far `run` has come from `good`: 0 for not at all. None if it does not tell, as when it lacks these cases.
  [[nodiscard]] std::optional<double> distance(const SavedRun& good, const SavedRun& run) const;
  // "median score 0.02, worst 0.05".
  [[nodiscard]] std::string figures(const SavedRun& run) const;

  Symptom symptom;
  std::string impl;
  std::vector<std::string> cases;

 private:
  [[nodiscard]] bool concerns(const RowKey& row) const;
  [[nodiscard]] bool concerns(const AccuracyRow& row) const;
  [[nodiscard]] std::vector<double> steps_in_results(const SavedRun& good, const SavedRun& run) const;
  [[nodiscard]] std::vector<double> steps_in_time(const SavedRun& good, const SavedRun& run) const;

  std::vector<std::string> outputs_;
};

}  // namespace normcheck
