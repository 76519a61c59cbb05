#pragma once

#include "harness/history/saved_run.h"

namespace normcheck {

// The results of one kernel and operator that fail for one cause.
struct ListedFailure {
  [[nodiscard]] std::string subject() const;  // "layer_norm f32, bf16: y, rstd"
  [[nodiscard]] std::string extent() const;   // "not finite, in 12 cases"

  std::string impl;
  std::string op;
  std::string verdict;
  std::string cause;
  std::vector<std::string> dtypes;
  std::vector<std::string> outputs;
  int64_t cases = 0;
  std::vector<std::string> diagnosis;  // lines, such as "only with: cols>=128"
  std::string replay;                  // of the smallest case
};

// As run.json explains them, or else as far as the rows tell.
std::vector<ListedFailure> failures_of(const SavedRun& run);

}  // namespace normcheck
