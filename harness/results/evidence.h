// What a run must show before it may pass. One rule serves every front end, and it needs nothing but the rows.
#pragma once

#include <span>

#include "harness/results/rows.h"

namespace normcheck {

// An output that a kernel gave, and of which too little follows.
struct Gap {
  std::string_view output;
  bool is_total;       // there is no evidence of it at all
  std::string reason;  // "ordinary inputs were decided only up to cols=3, and tried up to 32769"
  const AccuracyRow* example;
};

// Of a case, by its family of inputs and its incoming gradient. Hard ones are there to find faults, and may well have
// no bound.
bool is_ordinary(std::string_view id, std::string_view inputs);

// The rows are those of one kernel, operator and dtype. Each output needs evidence, and where ordinary inputs were
// tried, it needs that at the small and at the large end of each dimension.
std::vector<Gap> gaps_in(std::span<const AccuracyRow* const> rows);

// A watched model makes each call once, on inputs that nobody chose. There a few calls may stay in doubt.
struct Doubt {
  [[nodiscard]] bool is_large() const { return 20 * open > calls; }

  int64_t calls = 0;
  int64_t open = 0;  // those with an output that is undecided, or was not judged
};
Doubt doubt_in(std::span<const AccuracyRow> rows);

}  // namespace normcheck
