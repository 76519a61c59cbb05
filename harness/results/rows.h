// The rows of accuracy.csv and speed.csv. kNoFigure is an empty cell.
#pragma once

#include <algorithm>
#include <filesystem>
#include <memory_resource>
#include <string>
#include <unordered_set>
#include <vector>

#include "harness/judge/result.h"
#include "harness/run/timing/estimate.h"

namespace normcheck {

// The note on a pass that shows nothing, since any NaN or infinity would have passed.
inline constexpr std::string_view kNothingFinite = "no finite element to compare";

// What rows point into.
class Texts {
 public:
  std::string_view keep(std::string_view text);
  // For one that many rows have.
  std::string_view share(std::string_view text);

 private:
  std::pmr::monotonic_buffer_resource memory_;
  std::unordered_set<std::string_view> shared_;
};

struct RowKey {
  std::string_view impl;
  std::string_view op;
  std::string_view id;  // of the case
  std::string_view dtype;
  int64_t rows = 0;
  int64_t cols = 0;
};

struct AccuracyRow : RowKey {
  // It says something of the kernel. A pass on no rows, or on NaN alone, does not.
  [[nodiscard]] bool is_evidence() const {
    return is_decided(verdict) && (verdict != Verdict::pass || (rows > 0 && note != kNothingFinite));
  }

  [[nodiscard]] int bounds_version() const { return bounds > 1 ? static_cast<int>(std::min(bounds, 1e6)) : 1; }
  // Its score has the same unit as the other's.
  [[nodiscard]] bool scores_like(const AccuracyRow& other) const {
    return contract == other.contract && bounds_version() == other.bounds_version();
  }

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
  double decided = kNoFigure;  // the share of its elements
  bool is_drawn = false;       // by a search
  double bounds = kNoFigure;   // their version; see bounds_version. Runs from before there were two have none
};

struct SpeedRow : RowKey {
  int64_t threads = 1;
  bool cold = false;
  Estimate ns;
  Estimate vs_copy;
  double gb_per_s = kNoFigure;
  double copy_ns = kNoFigure;
  Verdict verdict = Verdict::pass;
  std::string_view note;
  double cpu_ns = kNoFigure;
  double gauge = kNoFigure;  // see gauge.h
};

inline auto key_of(const AccuracyRow& row) { return std::tie(row.impl, row.id, row.output); }
inline auto key_of(const SpeedRow& row) { return std::tie(row.impl, row.id, row.threads, row.cold); }

// A merge sort, since each comparison misses the cache and it makes the fewest.
template <class Row>
void sort_by_key(std::vector<Row>& rows) {
  std::ranges::stable_sort(rows, [](const Row& a, const Row& b) { return (key_of(a) <=> key_of(b)) < 0; });
}

// The rows come sorted by their keys. These throw InputError.
std::vector<AccuracyRow> read_accuracy_csv(const std::filesystem::path& path, Texts& texts);
std::vector<SpeedRow> read_speed_csv(const std::filesystem::path& path, Texts& texts);

// These sort the rows into an order that depends on nothing but what they are of.
std::string accuracy_csv(std::vector<AccuracyRow> rows);
std::string speed_csv(std::vector<SpeedRow> rows);

}  // namespace normcheck
