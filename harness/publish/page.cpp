// The data that the scripts in page/ draw.
#include <cmath>

#include "harness/publish/escape.h"
#include "harness/publish/publication.h"
#include "harness/publish/worst_points.h"
#include "harness/report/layout.h"

namespace normcheck {
namespace {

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

Json kernels_json(const Publication& publication) {
  return array_of(publication.overview.kernels, [&](const KernelTotal& kernel) {
    return Json{{"name", legible(kernel.impl)},
                {"version", legible(kernel.version)},
                {"flags", legible(impl_flags(publication.run, kernel.impl))},
                {"device", legible(backend_fact(publication.run, kernel.impl, "device"))}};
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
Json speeds_json(const Publication& publication) {
  const size_t stride = 1 + publication.run.speed.size() / kMostPoints;
  Json lines = Json::array();
  for (size_t i = 0; i < publication.speeds.size(); i += stride) lines.push_back(line_json(publication.speeds[i]));
  return lines;
}

Json failure_json(const ListedFailure& failure) {
  return {{"impl", legible(failure.impl)},
          {"verdict", legible(failure.verdict)},
          {"subject", legible(failure.subject())},
          {"extent", legible(failure.extent())},
          {"diagnosis", array_of(failure.diagnosis, legible)},
          {"replay", legible(failure.replay)}};
}

Json comparison_json(const Publication& publication) {
  if (!publication.comparison) return nullptr;
  const Comparison& comparison = *publication.comparison;
  const auto finding_json = [&](const Finding& finding) {
    const std::string replay =
        finding.cases.empty() ? "" : replay_command(publication.run, finding.impl, finding.cases[0]);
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
          {"baseline", legible(publication.baseline)},
          {"results", comparison.results},
          {"timings", comparison.timings},
          {"notes", array_of(comparison.notes, legible, kMostListed)},
          {"findings", array_of(comparison.findings, finding_json, kMostListed)},
          {"findingCount", comparison.findings.size()}};
}

Json page_data(const Publication& publication) {
  const Overview& overview = publication.overview;
  const auto fact_json = [](const auto& fact) { return Json::array({fact.first, legible(fact.second)}); };
  const auto caveat_json = [](const Caveat& caveat) {
    return Json::array({legible(caveat.name), legible(caveat.text)});
  };
  return {{"conclusion", legible(publication.conclusion())},
          {"isGood", publication.is_good()},
          {"caveats", array_of(publication.caveats, caveat_json)},
          {"facts", array_of(overview.facts, fact_json)},
          {"verdicts", array_of(kShownVerdicts, [](Verdict verdict) { return name_of(verdict); })},
          {"counts", tally_json(overview.tally)},
          {"leftOut", overview.left_out.text()},
          {"kernels", kernels_json(publication)},
          {"groups", groups_json(overview.groups)},
          {"speeds", speeds_json(publication)},
          {"speedCount", publication.speeds.size()},
          {"versus", legible(publication.versus)},
          {"failures", array_of(publication.failures, failure_json, kMostListed)},
          {"failureCount", publication.failures.size()},
          {"comparison", comparison_json(publication)},
          {"known", array_of(overview.known, remark_json, kMostListed)},
          {"notChecked", array_of(overview.not_checked, remark_json, kMostListed)}};
}

}  // namespace

std::string page_html(const Publication& publication) {
  // With no '<' in it, the data cannot end its element.
  std::string data;
  for (const char letter : page_data(publication).dump()) data += letter == '<' ? "\\u003c" : std::string(1, letter);
  return std::string(kTemplate).replace(kTemplate.find(kDataSlot), kDataSlot.size(), data);
}

}  // namespace normcheck
