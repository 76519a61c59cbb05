#pragma once

#include <memory>

#include "harness/results/manifest.h"
#include "harness/results/rows.h"

namespace normcheck {

// The one model of a result. A sweep ends in it, a folder is read into it, and every output is made from it.
struct SavedRun {
  [[nodiscard]] std::string backend_of(std::string_view impl) const;
  [[nodiscard]] ListedBackend listing_of(std::string_view impl) const;
  // Whether this kernel's failures are only findings, which fail nothing.
  [[nodiscard]] bool only_finds_in(std::string_view impl) const;
  // "--impl ./libmine.so --impl mine/fast": what makes a command run this kernel as the run did.
  [[nodiscard]] std::string flags_for(std::string_view impl) const;
  // Empty for a watched model, whose calls no command repeats.
  [[nodiscard]] std::string replay_command(std::string_view impl, std::string_view id) const;
  [[nodiscard]] std::string bench_command(std::string_view impl, std::string_view id) const;

  std::filesystem::path path;
  Manifest manifest;
  std::vector<AccuracyRow> accuracy;  // both sorted by their keys
  std::vector<SpeedRow> speed;
  std::vector<std::shared_ptr<Texts>> texts;
};

// Of a run.json. Throws InputError.
Manifest read_manifest(const std::filesystem::path& file);
// `path` is a run's folder, or an accuracy.csv alone; a spreadsheet may have saved it again. Throws InputError,
// also for a table that has other rows than run.json counts.
SavedRun read_run(const std::filesystem::path& path);
// The same, but it also refuses files that a later run has set out to replace, and not finished.
SavedRun read_latest_run(const std::filesystem::path& path);

// The timings as Google Benchmark would write them.
inline constexpr const char* kBenchmarkFile = "benchmark.json";
std::string benchmark_json(const SavedRun& run);

// The text of a suite.
std::string suite_of_cases(const std::string& description, const std::vector<std::string>& ids);

// All that a run may write.
inline constexpr std::array kRunFiles = {"run.json", "accuracy.csv", "speed.csv", kBenchmarkFile, kFoundSuite};

// run.json and the files that it lists, by their names.
using Files = std::map<std::string, std::string>;
Files files_of(const SavedRun& run);

}  // namespace normcheck
