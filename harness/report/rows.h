// The rows of accuracy.csv and speed.csv. Their texts belong to whoever made them.
#pragma once

#include <limits>
#include <string>
#include <vector>

#include "harness/judge/result.h"

namespace normcheck {

inline constexpr double kNoFigure = std::numeric_limits<double>::quiet_NaN();  // an empty cell

struct Subject {
  std::string_view impl;
  std::string_view op;
  std::string_view id;  // of the case
  std::string_view dtype;
  int64_t rows = 0;
  int64_t cols = 0;
};

struct AccuracyRow : Subject {
  std::string_view output;
  std::string_view inputs;
  Verdict verdict = Verdict::pass;
  double score = kNoFigure;
  double max_ulp = kNoFigure;
  double max_abs = kNoFigure;
  std::string_view cause;
  std::string_view contract;
  std::string_view digest;
  std::string_view note;
};

struct Figure {
  double median = kNoFigure;
  double low = kNoFigure;
  double high = kNoFigure;
};

struct SpeedRow : Subject {
  int64_t threads = 1;
  bool cold = false;
  Figure ns;
  Figure vs_copy;
  double gb_per_s = kNoFigure;
  double copy_ns = kNoFigure;
  Verdict verdict = Verdict::pass;
  std::string_view note;
};

// These sort the rows into an order that depends on nothing but what they are of.
std::string accuracy_csv(std::vector<AccuracyRow> rows);
std::string speed_csv(std::vector<SpeedRow> rows);

}  // namespace normcheck
