#include <fmt/core.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "harness/results/saved_run.h"

namespace normcheck {

std::string benchmark_json(const SavedRun& run) {
  using Json = nlohmann::ordered_json;
  Json benchmarks = Json::array();
  for (const SpeedRow& row : run.speed) {
    if (std::isnan(row.ns.median)) continue;
    const std::string name =
        fmt::format("{}/{}/{}/threads:{}", row.impl, row.id, row.cold ? "cold" : "warm", row.threads);
    benchmarks.push_back({{"name", name},
                          {"family_index", benchmarks.size()},
                          {"per_family_instance_index", 0},
                          {"run_name", name},
                          {"run_type", "iteration"},
                          {"repetitions", 1},
                          {"repetition_index", 0},
                          {"threads", row.threads},
                          {"iterations", 1},
                          {"real_time", row.ns.median},
                          {"cpu_time", std::isnan(row.cpu_ns) ? row.ns.median : row.cpu_ns},
                          {"time_unit", "ns"},
                          {"bytes_per_second", std::isnan(row.gb_per_s) ? 0 : 1e9 * row.gb_per_s},
                          {"label", name_of(row.verdict)}});
  }
  const Manifest& manifest = run.manifest;
  const Json context = {{"date", manifest.finished}, {"host_name", manifest.cpu},
                        {"executable", "normcheck"}, {"num_cpus", manifest.cores},
                        {"mhz_per_cpu", 0},          {"cpu_scaling_enabled", false},
                        {"caches", Json::array()},   {"library_build_type", "release"},
                        {"commit", manifest.commit}};
  return Json{{"context", context}, {"benchmarks", benchmarks}}.dump(1, ' ', false, Json::error_handler_t::replace) +
         "\n";
}

}  // namespace normcheck
