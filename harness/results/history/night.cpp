#include "harness/results/history/night.h"

#include <cmath>
#include <cstring>

#include "harness/judge/digest.h"
#include "support/files/json.h"
#include "support/files/text_file.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

namespace fs = std::filesystem;

constexpr int kNightFormatVersion = 1;
constexpr std::string_view kPrefix = "night-";

class Means {
 public:
  void add(const Measure& measure, std::string_view basis, double value, double vs_copy = 1, double spread = 0) {
    Sums& sums = sums_[measure];
    sums.logs = {sums.logs.value + std::log(value), sums.logs.vs_copy + std::log(vs_copy), sums.logs.spread + spread,
                 sums.logs.cases + 1};
    sums.basis.add(std::as_bytes(std::span(basis)));
  }

  // A part that is all there is adds nothing.
  void append_to(std::vector<std::pair<Measure, Reading>>& readings) const {
    for (const auto& [measure, sums] : sums_) {
      Measure kept = measure;
      kept.part.clear();
      if (!measure.part.empty() && sums_.at(kept).logs.cases == sums.logs.cases) continue;
      kept.part = measure.part;
      kept.basis = sums.basis.text().substr(0, 6);
      const auto count = static_cast<double>(sums.logs.cases);
      readings.emplace_back(kept, Reading{std::exp(sums.logs.value / count), std::exp(sums.logs.vs_copy / count),
                                          sums.logs.spread / count, sums.logs.cases});
    }
  }

 private:
  struct Sums {
    Reading logs{};
    Digest basis;
  };

  std::map<Measure, Sums> sums_;
};

Measure measure_of(const RowKey& row, std::string_view output, std::string_view part) {
  return {std::string(row.impl), std::string(row.op), std::string(row.dtype), std::string(output), std::string(part)};
}

void add_errors(const SavedRun& run, Means& means) {
  // So that neither an exact result nor a NaN outweighs the rest.
  constexpr double kLeast = 1e-4;
  constexpr double kMost = 100;
  for (const AccuracyRow& row : run.accuracy) {
    if (!is_decided(row.verdict) || row.rows == 0) continue;
    const double score = std::isnan(row.score) ? kMost : std::clamp(row.score, kLeast, kMost);
    const char* widths = row.cols <= 256 ? "cols<=256" : row.cols <= 4096 ? "256<cols<=4096" : "cols>4096";
    const std::string basis = fmt::format("{} {};", row.id, row.contract);
    for (const char* part : {"", widths}) means.add(measure_of(row, row.output, part), basis, score);
  }
}

// A wrong kernel sets no record.
void add_times(const SavedRun& run, Means& means) {
  for (const SpeedRow& row : run.speed) {
    if (row.cold || std::isnan(row.ns.median) || is_failure(row.verdict)) continue;
    const std::string basis =
        fmt::format("{} {} {} {};", row.id, row.threads, run.manifest.cpu, run.listing_of(row.impl).device);
    for (const std::string_view part : {std::string_view(), row.id}) {
      means.add(measure_of(row, "", part), basis, row.ns.median, row.vs_copy.median,
                std::abs(std::log(row.ns.high / row.ns.low)) / 2);
    }
  }
}

bool is_run(const fs::path& path) { return fs::exists(path / "accuracy.csv") || fs::exists(path / "run.json"); }
bool is_kept(const fs::path& path) {
  return path.filename().string().starts_with(kPrefix) && path.extension() == ".json";
}

// By the time at which they finished, and then as a person would sort their names.
std::vector<fs::path> oldest_first(const fs::path& folder) {
  std::vector<std::pair<std::string, fs::path>> found;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    const fs::path file = path / "run.json";
    if (is_kept(path) || is_run(path))
      found.emplace_back(
          fs::exists(file) ? at(file.string(), [&] { return Manifest::parse(read_text(file)); }).finished : "", path);
  }
  const bool are_dated = std::ranges::none_of(found, [](const auto& one) { return one.first.empty(); });
  std::ranges::sort(found, [&](const auto& a, const auto& b) {
    return are_dated && a.first != b.first ? a.first < b.first : strverscmp(a.second.c_str(), b.second.c_str()) < 0;
  });
  std::vector<fs::path> paths(found.size());
  std::ranges::transform(found, paths.begin(), [](const auto& one) { return one.second; });
  return paths;
}

Night parse_night(std::string_view text) try {
  const nlohmann::json root = parse_json_object(text);
  if (root.value("format_version", 0) != kNightFormatVersion)
    reject("its format_version is not {}", kNightFormatVersion);
  Night night{"", root.at("commit"), root.at("finished"), root.at("build"), root.at("flags")};
  for (const auto& [impl, rows] : root.at("readings").items()) {
    for (const nlohmann::json& row : rows) {
      const Reading reading{row.at(5), row.at(6), row.at(7), row.at(8)};
      if (reading.value <= 0 || reading.vs_copy <= 0 || reading.cases < 1)
        reject("a reading of {} is not above zero", impl);
      night.readings.emplace_back(Measure{impl, row.at(0), row.at(1), row.at(2), row.at(3), row.at(4)}, reading);
    }
  }
  return night;
} catch (const nlohmann::json::exception& error) {
  reject("it is not a night that normcheck has kept: {}", error.what());
}

}  // namespace

Night night_of(const SavedRun& run) {
  Night night{run.path.string(), run.manifest.commit, run.manifest.finished};
  Means means;
  add_errors(run, means);
  add_times(run, means);
  means.append_to(night.readings);
  for (const auto& [measure, reading] : night.readings) {
    if (!night.flags.contains(measure.impl)) night.flags[measure.impl] = run.flags_for(measure.impl);
  }
  return night;
}

void keep_night(const Night& night, const fs::path& folder) {
  require_writable_folder(folder);
  int64_t last = 0;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (is_kept(path))
      last = std::max<int64_t>(last, std::strtoll(path.filename().c_str() + kPrefix.size(), nullptr, 10));
  }
  const auto brief = [](double value) { return parse_number(fmt::format("{:.4g}", value)); };
  nlohmann::ordered_json readings = nlohmann::ordered_json::object();
  for (const auto& [of, reading] : night.readings) {
    readings[of.impl].push_back({of.op, of.dtype, of.output, of.part, of.basis, brief(reading.value),
                                 brief(reading.vs_copy), brief(reading.spread), reading.cases});
  }
  const nlohmann::ordered_json root = {{"format_version", kNightFormatVersion},
                                       {"commit", night.commit},
                                       {"finished", night.finished},
                                       {"build", night.build},
                                       {"flags", night.flags},
                                       {"readings", readings}};
  write_files(folder, {{fmt::format("{}{:05}.json", kPrefix, last + 1),
                        root.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + "\n"}});
}

std::vector<fs::path> nights_in(const std::vector<std::string>& paths) {
  std::vector<fs::path> nights;
  for (const fs::path path : paths) {
    const bool holds_nights = fs::is_directory(path) && !is_run(path);
    const std::vector<fs::path> more = holds_nights ? oldest_first(path) : std::vector{path};
    if (more.empty()) reject("{}: it holds neither runs nor kept nights", path.string());
    nights = nights + more;
  }
  return nights;
}

Night read_night(const fs::path& path) {
  if (path.extension() != ".json") return night_of(read_run(path));
  Night night = at(path.string(), [&] { return parse_night(read_text(path)); });
  night.name = path.stem();
  return night;
}

}  // namespace normcheck
