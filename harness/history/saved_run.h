#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json.hpp>

#include "harness/history/saved_rows.h"

namespace normcheck {

// What a run has left in a folder, perhaps saved again by a spreadsheet since.
struct SavedRun {
  // Of run.json, at a pointer such as "/machine/cpu"; empty if it has none.
  [[nodiscard]] std::string fact(const std::string& pointer) const;
  [[nodiscard]] bool is_complete() const { return fact("/complete") != "false"; }

  std::filesystem::path path;
  nlohmann::ordered_json manifest = nlohmann::ordered_json::object();  // run.json, if it is there
  std::vector<AccuracyRow> accuracy;                                   // by kernel, case and output
  std::vector<SpeedRow> speed;                                         // by kernel, case, threads and cache
  std::shared_ptr<Texts> texts;
};

// `path` is a run's folder, or an accuracy.csv alone. Throws InputError.
SavedRun read_run(const std::filesystem::path& path);
// The same, but it also refuses files that a later run has set out to replace, and not finished.
SavedRun read_latest_run(const std::filesystem::path& path);

}  // namespace normcheck
