#pragma once

#include "harness/diagnosis/weigh.h"

namespace normcheck {

// The results of one kernel and operator that fail for one cause.
struct Failure {
  Result smallest;
  std::shared_ptr<const Case> shrunk;  // its case, where that is none of the suite's
  std::vector<std::string> dtypes;
  std::vector<std::string> outputs;
  int64_t count = 0;  // cases
  std::string region;
  bool was_examined = false;  // causes were tested on it
  std::string likely_cause;   // the name of the one that fits, if any
  Advice advice;              // what would make it none, if it is meant
  Severity severity;
};

enum class Findings {
  causes,  // and advice
  all,     // with the smallest case, the severity and the region
};

// Runs kernels again to explain, weigh and shrink their failures, for at most so many pairs of a dtype and an output.
// The results must be sorted. After an interrupt it only groups them.
std::vector<Failure> distinct_failures(const std::vector<Result>& results, const std::vector<Backend>& backends,
                                       Prober& prober, size_t most_examined, Findings findings = Findings::all);

}  // namespace normcheck
