#include <ctime>
#include <nlohmann/json.hpp>

#include "harness/report/layout.h"
#include "harness/run/machine.h"
#include "support/text.h"

namespace normcheck {
namespace {

using Json = nlohmann::ordered_json;

std::string now() {
  const std::time_t time = std::time(nullptr);
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", std::gmtime(&time));
  return text.data();
}

}  // namespace

std::string run_json(const Report& report) {
  Json backends = Json::object();
  for (const Backend& backend : report.backends) {
    backends[backend.name] =
        backend.unavailable.empty() ? Json{{"version", backend.version}} : Json{{"unavailable", backend.unavailable}};
    if (!backend.given_as.empty()) backends[backend.name]["given_as"] = backend.given_as;
    if (!backend.device.empty()) backends[backend.name]["device"] = backend.device;
  }
  VerdictCounts counts{};
  for (const Result& result : report.judged.results) ++counts[static_cast<size_t>(result.verdict)];
  Json verdicts;
  for (size_t i = 0; i < counts.size(); ++i) verdicts[std::string(kVerdictNames[i])] = counts[i];
  Json failures = Json::array();
  for (const Failure& failure : report.failures) {
    const Result& smallest = failure.smallest;
    failures.push_back({{"impl", smallest.impl},
                        {"op", smallest.subject->problem().op().name},
                        {"dtypes", failure.dtypes},
                        {"outputs", failure.outputs},
                        {"verdict", name_of(smallest.verdict)},
                        {"cause", smallest.cause},
                        {"cases", failure.count},
                        {"smallest", smallest.subject->id()},
                        {"region", failure.region},
                        {"likely_cause", failure.explanation},
                        {"advice", declaration_text(failure.advice)}});
    const std::string replay = report.how_to_repeat(backend_of(report, smallest.impl), smallest);
    if (replay.starts_with("normcheck ")) failures.back()["replay"] = replay;
  }
  Json files = {"accuracy.csv"};
  if (report.timings) files.push_back("speed.csv");

  Json run = {
      {"format_version", kRunFormatVersion},
      {"normcheck", NORMCHECK_VERSION},
      {"suite", report.suite},
      {"cases", report.cases.size()},
      {"complete", report.complete},
      {"files", files},
      {"finished", now()},
      {"seconds", std::round(10 * report.seconds) / 10},
      {"commit", current_commit()},
      {"machine", {{"cpu", cpu_name()}, {"cores", available_cores()}, {"system", system_name()}}},
      {"threads", report.limits.threads},
      {"backends", backends},
      {"verdicts", verdicts},
      {"failures", failures},
      {"certified", {{"rows", report.judged.certified_rows}, {"worst_share_of_bound", report.judged.reference_share}}},
      {"judged", report.coverage},
      {"fingerprint", report.fingerprint},
  };
  if (!report.replay_flags.empty()) run["replay_flags"] = trim(report.replay_flags);
  if (report.shard) run["shard"] = report.shard->text();
  return run.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace normcheck
