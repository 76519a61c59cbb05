// The data that the scripts in page/ draw.
#include <cmath>

#include "harness/results/publish/escape.h"
#include "harness/results/publish/report.h"
#include "harness/results/publish/worst_points.h"
#include "support/files/json.h"
#include "support/terminal.h"

namespace normcheck {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view kTemplate =
#include "page_template.inc"
    ;
constexpr std::string_view kDataSlot = "{{data}}";

// These keep the page within a few megabytes.
constexpr size_t kMostPoints = 10'000;  // on each kind of chart
constexpr size_t kMostListed = 500;

// JSON has no infinity, so that is null too; the verdict tells the two apart.
Json figure_json(double value) { return std::isfinite(value) ? Json(value) : Json(); }

template <class Items, class Convert>
Json array_of(const Items& items, Convert convert, size_t most = SIZE_MAX) {
  Json array = Json::array();
  for (const auto& item : items) {
    if (array.size() == most) break;
    array.push_back(convert(item));
  }
  return array;
}

Json tally_json(const Tally& tally) {
  Json counts = Json::object();
  for (const Verdict verdict : kShownVerdicts) {
    if (tally[verdict] > 0) counts[std::string(name_of(verdict))] = tally[verdict];
  }
  return counts;
}

Json remark_json(const Remark& remark) { return array_of(remark, legible); }

Json kernels_json(const Report& report) {
  return array_of(report.overview.kernels, [&](const KernelTotal& kernel) {
    return Json{{"name", legible(kernel.impl)},
                {"version", legible(kernel.version)},
                {"flags", legible(report.run.flags_for(kernel.impl))},
                {"device", legible(report.run.listing_of(kernel.impl).device)}};
  });
}

Json curve_json(const std::vector<const AccuracyRow*>& rows, Abscissa x) {
  return array_of(rows, [&](const AccuracyRow* row) {
    return Json::array({x(*row), figure_json(row->score), name_of(row->verdict), legible(row->output),
                        legible(shell_quoted(std::string(row->id)))});
  });
}

Json groups_json(const std::vector<Group>& groups) {
  const auto widths = worst_points(groups, width_of, kMostPoints);
  const auto offsets = worst_points(groups, offset_of, kMostPoints);
  return array_of(groups, [&](const Group& group) {
    const size_t i = &group - groups.data();
    return Json{{"impl", legible(group.impl)},
                {"op", legible(group.op)},
                {"dtype", legible(group.dtype)},
                {"counts", tally_json(group.tally)},
                {"isJudged", group.is_judged},
                {"worstPass", figure_json(group.worst_pass)},
                {"width", curve_json(widths[i], width_of)},
                {"offset", curve_json(offsets[i], offset_of)}};
  });
}

Json line_json(const SpeedLine& line) {
  const SpeedRow& subject = line.subject();
  const auto timing_json = [&](const auto& entry) {
    const SpeedRow& row = *entry.second;
    return Json::array({legible(row.impl), name_of(row.verdict), figure_json(row.ns.median), figure_json(row.gb_per_s),
                        figure_json(row.vs_copy.median), figure_json(row.copy_ns), legible(row.note)});
  };
  return {{"op", legible(subject.op)},
          {"dtype", legible(subject.dtype)},
          {"shape", legible(line.shape())},
          {"variant", legible(line.variant())},
          {"threads", subject.threads},
          {"cache", subject.cold ? "cold" : "warm"},
          {"timings", array_of(line.timings, timing_json, kMostListed)}};
}

// Where there are too many, every n-th: they are in the order of size, so each curve keeps its reach.
Json speeds_json(const Report& report) {
  const size_t stride = 1 + report.run.speed.size() / kMostPoints;
  Json lines = Json::array();
  for (size_t i = 0; i < report.speeds.size(); i += stride) lines.push_back(line_json(report.speeds[i]));
  return lines;
}

Json failure_json(const ListedFailure& failure) {
  return {{"impl", legible(failure.impl)},
          {"verdict", legible(failure.verdict)},
          {"subject", legible(failure.subject())},
          {"extent", legible(failure.extent())},
          {"diagnosis", array_of(failure.diagnosis(), legible)},
          {"replay", legible(failure.replay)}};
}

Json comparison_json(const Report& report) {
  if (!report.comparison) return nullptr;
  const Comparison& comparison = *report.comparison;
  const auto finding_json = [&](const Finding& finding) {
    const std::string replay = finding.cases.empty() ? "" : report.run.replay_command(finding.impl, finding.cases[0]);
    return Json{{"change", name_of(finding.change)},
                {"isWorse", finding.is_worse},
                {"impl", legible(finding.impl)},
                {"subject", legible(subject_of(finding))},
                {"figures", legible(finding.figures)},
                {"cases", finding.cases.size()},
                {"replay", legible(replay)}};
  };
  return {{"conclusion", legible(comparison.conclusion())},
          {"isWorse", comparison.is_worse()},
          {"baseline", legible(report.baseline)},
          {"results", comparison.results},
          {"timings", comparison.timings},
          {"notes", array_of(comparison.notes, legible, kMostListed)},
          {"findings", array_of(comparison.findings, finding_json, kMostListed)},
          {"findingCount", comparison.findings.size()}};
}

Json page_data(const Report& report) {
  const Overview& overview = report.overview;
  const auto fact_json = [](const auto& fact) { return Json::array({fact.first, legible(fact.second)}); };
  const auto caveat_json = [](const Caveat& caveat) {
    return Json::array({legible(caveat.name), legible(caveat.text)});
  };
  return {{"conclusion", legible(report.conclusion())},
          {"isGood", report.is_good()},
          {"caveats", array_of(report.caveats, caveat_json)},
          {"facts", array_of(overview.facts, fact_json)},
          {"verdicts", array_of(kShownVerdicts, [](Verdict verdict) { return name_of(verdict); })},
          {"counts", tally_json(overview.tally)},
          {"leftOut", overview.left_out.text()},
          {"kernels", kernels_json(report)},
          {"groups", groups_json(overview.groups)},
          {"speeds", speeds_json(report)},
          {"speedCount", report.speeds.size()},
          {"versus", legible(report.versus)},
          {"failures", array_of(report.failures, failure_json, kMostListed)},
          {"failureCount", report.failures.size()},
          {"comparison", comparison_json(report)},
          {"known", array_of(overview.known, remark_json, kMostListed)},
          {"notChecked", array_of(overview.not_checked, remark_json, kMostListed)}};
}

}  // namespace

std::string page_html(const Report& report) {
  // With no '<' in it, the data cannot end its element.
  std::string data;
  for (const char letter : page_data(report).dump()) data += letter == '<' ? "\\u003c" : std::string(1, letter);
  return std::string(kTemplate).replace(kTemplate.find(kDataSlot), kDataSlot.size(), data);
}

}  // namespace normcheck
