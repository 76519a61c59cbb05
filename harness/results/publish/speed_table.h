// Timings, with a row for each case and a column for each kernel.
#pragma once

#include <map>

#include "harness/results/saved_run.h"

namespace normcheck {

struct SpeedLine {
  [[nodiscard]] const SpeedRow& first_row() const { return *timings.begin()->second; }
  // What the id says beside the operator, dtype, shape and defaults: "residual=true, stats=false".
  [[nodiscard]] std::string variant() const;
  [[nodiscard]] std::string shape() const;
  [[nodiscard]] std::string title() const;  // its dtype and those two
  // Over the chosen kernel. kNoFigure unless both were timed.
  [[nodiscard]] double speed_up(const SpeedRow& timing) const;
  // Of two or more that pass; otherwise null.
  [[nodiscard]] const SpeedRow* fastest() const;

  std::map<std::string_view, const SpeedRow*> timings;  // by kernel
  const SpeedRow* versus = nullptr;
};

// By operator, cache, threads, dtype and size. `versus` may be empty. Throws InputError if it names no timed kernel.
std::vector<SpeedLine> speed_table(const SavedRun& run, const std::string& versus);

}  // namespace normcheck
