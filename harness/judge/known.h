#pragma once

#include <filesystem>
#include <functional>
#include <set>

#include "harness/cases/region.h"
#include "harness/judge/result.h"

namespace normcheck {

// A fault that is on record: in which versions, on which cases and how bad.
struct KnownFailure {
  // Whether a failure of one of its cases is no worse than recorded. A ceiling says nothing of a finite score under
  // later bounds.
  [[nodiscard]] bool excuses(Verdict found, std::string_view cause, double score, int its_bounds) const;
  [[nodiscard]] bool is_outdated_by(int later_bounds) const { return bounds < later_bounds && max_score < kInfinity; }
  // By its case, output and kernel, whatever the library's version.
  [[nodiscard]] bool covers(const Case& test_case, std::string_view output, std::string_view kernel) const;

  // Whether it is about this kernel, and names an output that the kernel has.
  [[nodiscard]] bool concerns(const std::string& kernel, const Operator& op) const;

  std::string file;
  std::string place;
  std::string impl;  // shell patterns, these two
  std::vector<std::string> versions;
  std::vector<std::string> isa;  // patterns too; if it has any, the library must be using one of these instruction sets
  std::string reason;
  std::vector<std::string> outputs;
  std::map<std::string, Region> regions;     // by operator
  std::set<std::string, std::less<>> cases;  // if it has any, only these
  Verdict verdict;
  std::vector<std::string> causes;  // of a `fail`; without them, those of a wrong value
  double max_score;
  int bounds;                // the version that the ceiling is for
  bool unlisted;             // it is for the cases that no record lists by id
  std::string explained_by;  // if it names a cause, it is only for the outputs that this predicts

  bool is_stock = false;
  int64_t judged = 0;   // results in its region
  int64_t matched = 0;  // of those, the ones that failed as recorded
  int64_t worse = 0;
  bool has_older_ceiling = false;  // than some of those that it matched
};

// The library that a result is of.
struct Origin {
  std::string_view version;
  const std::vector<std::string>& isa;
  bool is_stock;
};

// Throws InputError.
std::vector<KnownFailure> read_known_failures(const std::filesystem::path& path);

// Turns a failure that is no worse than recorded into `known`, and keeps the records' counts. The stock
// records are for the stock back ends alone, whatever a user's is named.
// `predicts` tells whether a cause accounts for the result.
void apply_known_failures(std::vector<KnownFailure>& records, const Origin& origin, Result& result,
                          const std::function<bool(const std::string&)>& predicts);

}  // namespace normcheck
