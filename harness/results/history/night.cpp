#include "harness/results/history/night.h"

#include <cmath>

#include "harness/judge/digest.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

class Means {
 public:
  void add(const Measure& measure, std::string_view basis, const Measurement& one) {
    Sums& sums = sums_[measure];
    sums.logs = {sums.logs.value + std::log(one.value), sums.logs.vs_copy + std::log(one.vs_copy),
                 sums.logs.spread + one.spread, sums.logs.cases + one.cases, sums.logs.failures + one.failures};
    sums.basis.add(std::as_bytes(std::span(basis)));
  }

  // A part that is all there is adds nothing.
  void append_to(std::vector<std::pair<Measure, Measurement>>& measurements) const {
    for (const auto& [measure, sums] : sums_) {
      Measure kept = measure;
      kept.part.clear();
      if (!measure.part.empty() && sums_.at(kept).logs.cases == sums.logs.cases) continue;
      kept.part = measure.part;
      kept.basis = sums.basis.text().substr(0, 6);
      const auto count = static_cast<double>(sums.logs.cases);
      measurements.emplace_back(kept,
                                Measurement{std::exp(sums.logs.value / count), std::exp(sums.logs.vs_copy / count),
                                            sums.logs.spread / count, sums.logs.cases, sums.logs.failures});
    }
  }

 private:
  struct Sums {
    Measurement logs{};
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
    const std::string basis = fmt::format("{} {};", row.id, row.contract) +
                              (row.bounds_version() > 1 ? fmt::format("bounds {};", row.bounds_version()) : "");
    for (const char* part : {"", widths})
      means.add(measure_of(row, row.output, part), basis, {score, 1, 0, 1, row.verdict == Verdict::pass ? 0 : 1});
  }
}

// A wrong kernel sets no record.
void add_times(const SavedRun& run, Means& means) {
  for (const SpeedRow& row : run.speed) {
    if (row.cold || std::isnan(row.ns.median) || is_failure(row.verdict)) continue;
    const std::string basis =
        fmt::format("{} {} {} {};", row.id, row.threads, run.manifest.cpu, run.listing_of(row.impl).device);
    for (const std::string_view part : {std::string_view(), row.id}) {
      means.add(measure_of(row, "", part), basis,
                {row.ns.median, row.vs_copy.median, std::abs(std::log(row.ns.high / row.ns.low)) / 2, 1});
    }
  }
}

}  // namespace

Night night_of(const SavedRun& run) {
  const Manifest& manifest = run.manifest;
  Night night{run.path.string(), manifest.commit, manifest.finished, manifest.nanosecond, "", manifest.suites};
  Means means;
  add_errors(run, means);
  add_times(run, means);
  means.append_to(night.measurements);
  for (const auto& [measure, measurement] : night.measurements) {
    if (!night.flags.contains(measure.impl)) night.flags[measure.impl] = run.flags_for(measure.impl);
  }
  return night;
}

}  // namespace normcheck
