#pragma once

#include <filesystem>
#include <memory_resource>
#include <unordered_set>

#include "harness/report/rows.h"

namespace normcheck {

// What the rows point into.
struct Texts {
  std::pmr::monotonic_buffer_resource memory;
  std::unordered_set<std::string_view> recurring;
};

inline auto key_of(const AccuracyRow& row) { return std::tie(row.impl, row.id, row.output); }
inline auto key_of(const SpeedRow& row) { return std::tie(row.impl, row.id, row.threads, row.cold); }

// The rows come sorted by their keys. These throw InputError.
std::vector<AccuracyRow> read_accuracy_csv(const std::filesystem::path& path, Texts& texts);
std::vector<SpeedRow> read_speed_csv(const std::filesystem::path& path, Texts& texts);

}  // namespace normcheck
