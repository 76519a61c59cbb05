#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "harness/judge/harm.h"

namespace normcheck {

class Case;

// From the best to the worst.
enum class Verdict { pass, unsupported, undecided, known, fail, timeout, crash };

inline constexpr std::array<std::string_view, 7> kVerdictNames = {"pass", "unsupported", "undecided", "known",
                                                                  "fail", "timeout",     "crash"};

inline std::string_view name_of(Verdict verdict) { return kVerdictNames[static_cast<size_t>(verdict)]; }
inline bool is_failure(Verdict verdict) { return verdict >= Verdict::fail; }
inline bool is_decided(Verdict verdict) { return verdict == Verdict::pass || verdict >= Verdict::known; }

// The share of an output's elements that must have a useful bound, for a pass and for evidence at some size.
inline constexpr double kNearlyAll = 0.9;

// Why a kernel that was called gave no output, where that is no failure; or why it crashed.
enum class Absence { none, refused, not_given, import_failed };

// Whether a call was made again, to see that its bits stay.
enum class Recheck { not_due, done, refused };

// One element of an output. Codes are given as the values that they stand for.
struct Element {
  int64_t row = -1;  // -1 if there is none
  int64_t col = 0;
  double got = 0;
  double exact = 0;
  double error = 0;
  double low = 0;  // what would have passed
  double high = 0;
  double start = 0;   // what an accumulated output held before
  double margin = 1;  // its bound over what a formula's screen clears of it
};

// What became of one output of one kernel on one case.
struct Result {
  const Case* test_case = nullptr;
  std::string impl;
  std::string output;
  std::string contract;
  Verdict verdict = Verdict::pass;
  std::string cause;
  double score = 0;
  double max_ulp = 0;
  double max_abs = 0;
  double decided = 0;   // the share of its elements that have a useful bound
  std::string digest;   // empty if the kernel gave no output, and then the figures mean nothing
  Element worst;        // the element with that score
  std::string settled;  // the contract that it was judged under, with its open roundings settled
  std::string note;
  std::string configs;  // of a kernel that tunes itself: a sentence on those that fail, or on how many were judged
  std::string traceback;
  std::string warning;        // from the Python package, about what the kernel ran under
  bool has_compared = false;  // some finite element with its bound
  Absence absence = Absence::none;
  Recheck repeated = Recheck::not_due;
  Recheck run_alone = Recheck::not_due;  // its last row
  uint32_t alarms = 0;                   // for an audit: a bit for each of the usual checks that it fails
  Harm harm;                             // only where it was asked for
};

}  // namespace normcheck
