#pragma once

#include "harness/run/scheduler.h"

namespace normcheck {

// The results of one kernel, operator, dtype and output that fail with one cause.
struct Failure {
  Result smallest;
  int64_t count;
  int64_t of;
  Declaration advice;  // what would make it none, if it is meant
};

inline constexpr size_t kMostDiagnosed = 30;

// Runs kernels again to explain the first of them. The results must be sorted.
std::vector<Failure> distinct_failures(const std::vector<Result>& results, const std::vector<Backend>& backends,
                                       const Limits& limits);

}  // namespace normcheck
