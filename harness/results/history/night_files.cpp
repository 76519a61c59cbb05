#include "harness/results/history/night_files.h"

#include <cstring>
#include <ranges>

#include "reference/description/option.h"
#include "support/files/json.h"
#include "support/files/text_file.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

namespace fs = std::filesystem;

constexpr int kNightFormatVersion = 1;
constexpr std::string_view kPrefix = "night-";

bool is_run(const fs::path& path) { return fs::exists(path / "accuracy.csv") || fs::exists(path / "run.json"); }
bool is_kept(const fs::path& path) {
  return path.filename().string().starts_with(kPrefix) && path.extension() == ".json";
}

// As a person would sort their names.
std::vector<fs::path> entries_of(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code none_there;
  for (const fs::path& path : fs::directory_iterator(folder, none_there)) {
    if (is_kept(path) || is_run(path)) paths.push_back(path);
  }
  std::ranges::sort(paths, [](const fs::path& a, const fs::path& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  return paths;
}

Night parse_night(std::string_view text) try {
  const nlohmann::json root = parse_json_object(text);
  if (root.value("format_version", 0) != kNightFormatVersion)
    reject("its format_version is not {}", kNightFormatVersion);
  Night night{"",
              root.at("commit"),
              root.at("finished"),
              root.value("nanosecond", int64_t{0}),
              root.at("build"),
              root.value("suites", std::vector<std::string>()),
              root.at("flags")};
  for (const auto& [impl, rows] : root.at("readings").items()) {
    for (const nlohmann::json& row : rows) {
      const Measurement measurement{row.at(5), row.at(6), row.at(7), row.at(8),
                                    row.size() > 9 ? row[9].get<int64_t>() : 0};
      if (measurement.value <= 0 || measurement.vs_copy <= 0 || measurement.cases < 1)
        reject("a measurement of {} is not above zero", impl);
      night.measurements.emplace_back(Measure{impl, row.at(0), row.at(1), row.at(2), row.at(3), row.at(4)},
                                      measurement);
    }
  }
  return night;
} catch (const nlohmann::json::exception& error) {
  reject("it is not a night that normcheck has kept: {}", error.what());
}

double brief(double value) { return parse_number(fmt::format("{:.4g}", value)); }

Night read_night(const fs::path& path) {
  if (path.extension() != ".json") return night_of(read_run(path));
  Night night = at(path.string(), [&] { return parse_night(read_text(path)); });
  night.name = path.stem();
  return night;
}

// Without its measurements.
Night date_of(const fs::path& path) {
  if (path.extension() == ".json") return changed(read_night(path), &Night::measurements, {});
  const Manifest manifest = fs::exists(path / "run.json") ? read_manifest(path / "run.json") : Manifest();
  return {path.string(), manifest.commit, manifest.finished, manifest.nanosecond};
}

// The same run, whether it was kept or is read from its folder.
bool is_repeat(const Night& a, const Night& b) {
  const auto is_alike = [](const auto& one, const auto& other) {
    return one.first == other.first && brief(one.second.value) == brief(other.second.value);
  };
  return a.time() == b.time() && a.commit == b.commit && (!a.finished.empty() || a.name == b.name) &&
         std::ranges::equal(a.measurements, b.measurements, is_alike);
}

struct Entry {
  fs::path path;
  bool is_named;  // and not only in a folder that is
  Night date;
};

// Oldest first, if all say when they finished.
std::vector<Entry> dated_entries(const std::vector<std::string>& paths, std::vector<std::string>& damaged) {
  std::vector<Entry> entries;
  for (const fs::path path : paths) {
    const bool holds_nights = fs::is_directory(path) && !is_run(path);
    const std::vector<fs::path> inside = holds_nights ? entries_of(path) : std::vector{path};
    if (inside.empty()) reject("{}: it holds neither runs nor kept nights", path.string());
    for (const fs::path& one : inside) {
      try {
        entries.push_back({one, !holds_nights, date_of(one)});
      } catch (const InputError& error) {
        if (!holds_nights) throw;
        damaged.emplace_back(error.what());
      }
    }
  }
  if (std::ranges::none_of(entries, [](const Entry& one) { return one.date.finished.empty(); }))
    std::ranges::stable_sort(entries, {}, [](const Entry& one) { return one.date.time(); });
  return entries;
}

}  // namespace

Nights read_nights(const std::vector<std::string>& paths, size_t most) {
  Nights found;
  const std::vector<Entry> entries = dated_entries(paths, found.damaged);
  for (const Entry& entry : entries | std::views::reverse) {
    if (found.nights.size() == most) break;
    try {
      Night night = read_night(entry.path);
      if (std::ranges::none_of(found.nights, std::bind_front(is_repeat, std::cref(night))))
        found.nights.push_back(std::move(night));
    } catch (const InputError& error) {
      if (entry.is_named || found.nights.empty()) throw;  // an earlier night must not stand in for the last
      found.damaged.emplace_back(error.what());
    }
  }
  if (found.nights.empty()) reject("no night can be read: {}", join(found.damaged, "; "));
  std::ranges::reverse(found.nights);
  return found;
}

bool has_nights(const fs::path& folder) { return std::ranges::any_of(entries_of(folder), is_kept); }

bool keep_night(const Night& night, const fs::path& folder) {
  require_writable_folder(folder);
  int64_t last = 0;
  for (const fs::path& path : entries_of(folder) | std::views::filter(is_kept)) {
    last = std::max<int64_t>(last, std::strtoll(path.filename().c_str() + kPrefix.size(), nullptr, 10));
    try {
      if (is_repeat(read_night(path), night)) return false;
    } catch (const InputError&) {
      continue;  // whoever reads the folder names it
    }
  }
  nlohmann::ordered_json measurements = nlohmann::ordered_json::object();
  for (const auto& [of, measurement] : night.measurements) {
    measurements[of.impl].push_back({of.op, of.dtype, of.output, of.part, of.basis, brief(measurement.value),
                                     brief(measurement.vs_copy), brief(measurement.spread), measurement.cases,
                                     measurement.failures});
  }
  const nlohmann::ordered_json root = {{"format_version", kNightFormatVersion},
                                       {"commit", night.commit},
                                       {"finished", night.finished},
                                       {"nanosecond", night.nanosecond},
                                       {"build", night.build},
                                       {"suites", night.suites},
                                       {"flags", night.flags},
                                       {"readings", measurements}};
  write_files(folder, {{fmt::format("{}{:05}.json", kPrefix, last + 1),
                        root.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n"}});
  return true;
}

}  // namespace normcheck
