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
                {"isOwn", !report.run.listing_of(kernel.impl).given_as.empty()},
                {"device", legible(report.run.listing_of(kernel.impl).device)}};
  });
}

Json curve_json(const std::vector<const AccuracyRow*>& rows, Abscissa x) {
  return array_of(rows, [&](const AccuracyRow* row) {
    return Json::array({x(*row), figure_json(row->score), name_of(row->verdict), legible(row->output),
                        legible(shell_quoted(std::string(row->id)))});
  });
}

// Its worst decided results, as the charts of the run itself have them.
Json baseline_json(const SavedRun* baseline) {
  if (baseline == nullptr) return Json::array();
  const std::vector<Group> groups = overview_of(*baseline).groups;
  const auto widths = worst_points(groups, width_of, kMostPoints / 2);
  const auto offsets = worst_points(groups, offset_of, kMostPoints / 2);
  return array_of(groups, [&](const Group& group) {
    const size_t i = &group - groups.data();
    return Json{{"impl", legible(group.impl)},
                {"op", legible(group.op)},
                {"dtype", legible(group.dtype)},
                {"width", curve_json(widths[i], width_of)},
                {"offset", curve_json(offsets[i], offset_of)}};
  });
}

// Scores are in units of each kernel's own contract, and these are not. Of the main output, on ordinary inputs.
double usual_error(const Group& group) {
  // A file may hold an operator that this build does not know, and a kernel may have given other outputs only.
  const Operator* op = find_named(operators(), group.op);
  std::string main;
  for (const Tensor& tensor : op == nullptr ? Tensors() : possible_tensors(*op)) {
    if (tensor.is_output && tensor.is_main && main.empty()) main = tensor.name;
  }
  const bool has_main = std::ranges::any_of(
      group.rows, [&](const AccuracyRow* row) { return row->output == main && row->verdict != Verdict::unsupported; });
  std::vector<double> errors;
  for (const AccuracyRow* row : group.rows) {
    const bool is_main = !has_main || row->output == main;
    if (is_main && row->inputs == "normal" && is_decided(row->verdict) && row->max_abs >= 0)
      errors.push_back(row->max_abs);
  }
  return errors.empty() ? kNoFigure : std::ranges::max(errors);
}

// What has got worse in it, against the baseline, over the nights or in the search.
std::string_view slip_of(const Group& group, const Report& report) {
  const auto is_its = [&](const auto& one) {
    return one.impl == group.impl && one.op == group.op && one.dtype == group.dtype;
  };
  for (const Finding& finding :
       report.comparison ? std::span(report.comparison->findings) : std::span<const Finding>()) {
    if (finding.is_worse && is_its(finding)) return name_of(finding.change);
  }
  for (const Shift& shift : report.history ? std::span(report.history->shifts) : std::span<const Shift>()) {
    if (shift.is_worse && is_its(report.history->series[shift.series].measure)) return "worse than at its best";
  }
  for (const ListedFailure& failure : report.found) {
    if (failure.impl == group.impl && failure.op == group.op && contains(failure.dtypes, group.dtype))
      return "fails in the search";
  }
  return "";
}

Json groups_json(const Report& report) {
  const std::vector<Group>& groups = report.overview.groups;
  const auto widths = worst_points(groups, width_of, kMostPoints);
  const auto offsets = worst_points(groups, offset_of, kMostPoints);
  return array_of(groups, [&](const Group& group) {
    const size_t i = &group - groups.data();
    return Json{{"impl", legible(group.impl)},
                {"op", legible(group.op)},
                {"dtype", legible(group.dtype)},
                {"counts", tally_json(group.tally)},
                {"isJudged", group.is_judged()},
                {"slip", slip_of(group, report)},
                {"error", figure_json(usual_error(group))},
                {"worstPass", figure_json(group.worst_pass)},
                {"width", curve_json(widths[i], width_of)},
                {"offset", curve_json(offsets[i], offset_of)}};
  });
}

Json line_json(const SpeedLine& line) {
  const SpeedRow& first = line.first_row();
  const auto timing_json = [&](const auto& entry) {
    const SpeedRow& row = *entry.second;
    return Json::array({legible(row.impl), name_of(row.verdict), figure_json(row.ns.median), figure_json(row.gb_per_s),
                        figure_json(row.vs_copy.median), figure_json(row.copy_ns), legible(row.note)});
  };
  return {{"op", legible(first.op)},
          {"dtype", legible(first.dtype)},
          {"shape", legible(line.shape())},
          {"variant", legible(line.variant())},
          {"threads", first.threads},
          {"cache", first.cold ? "cold" : "warm"},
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
  return {{"impl", legible(failure.impl)},         {"verdict", legible(failure.verdict)},
          {"heading", legible(failure.heading())}, {"extent", legible(failure.extent())},
          {"worst", legible(failure.worst)},       {"diagnosis", array_of(failure.diagnosis(), legible)},
          {"replay", legible(failure.replay)}};
}

Json comparison_json(const Report& report) {
  if (!report.comparison) return nullptr;
  const Comparison& comparison = *report.comparison;
  const auto finding_json = [&](const Finding& finding) {
    return Json{{"change", name_of(finding.change)},
                {"isWorse", finding.is_worse},
                {"impl", legible(finding.impl)},
                {"heading", legible(heading_of(finding))},
                {"figures", legible(finding.figures)},
                {"cases", finding.cases.size()},
                {"replay", legible(command_for(finding, report.run))}};
  };
  return {{"conclusion", legible(comparison.conclusion())},
          {"isWorse", comparison.is_worse()},
          {"isInDoubt", !comparison.hidden.empty()},
          {"sensitivity", comparison.sensitivity()},
          {"baseline", legible(report.baseline)},
          {"results", comparison.results},
          {"timings", comparison.timings},
          {"notes", array_of(comparison.notes, legible, kMostListed)},
          {"findings", array_of(comparison.findings, finding_json, kMostListed)},
          {"findingCount", comparison.findings.size()}};
}

// The series that have shifted, and then those over all cases for as long as there is room.
Json history_json(const Report& report) {
  if (!report.history) return nullptr;
  const History& history = *report.history;
  std::vector<size_t> shown;
  const auto shift_json = [&](const Shift& shift) {
    add_once(shown, shift.series);
    return Json{{"series", std::ranges::find(shown, shift.series) - shown.begin()},
                {"from", shift.from},
                {"to", shift.to},
                {"isWorse", shift.is_worse},
                {"kind", shift.factor < 1   ? "better"
                         : shift.gives_back ? "given back"
                         : shift.is_drift   ? "drift"
                                            : "step"},
                {"heading", legible(history.heading_of(shift))},
                {"text", legible(history.describe(shift))},
                {"bisect", legible(history.bisect_command(shift))}};
  };
  const Json shifts = array_of(history.shifts, shift_json, kMostListed / 5);
  for (size_t i = 0; i < history.series.size() && shown.size() * history.nights.size() < 5 * kMostPoints; ++i) {
    if (history.series[i].measure.part.empty()) add_once(shown, i);
  }
  const auto series_json = [&](size_t index) {
    const auto& [of, nights, measurements] = history.series[index];
    return Json{{"impl", legible(of.impl)},
                {"op", legible(of.op)},
                {"dtype", legible(of.dtype)},
                {"output", legible(of.output)},
                {"isWhole", of.part.empty()},
                {"nights", nights},
                {"values", array_of(measurements, [](const Measurement& one) { return figure_json(one.value); })}};
  };
  return {
      {"conclusion", legible(history.conclusion())},
      {"tone", history.is_worse()   ? "fail"
               : history.can_tell() ? "pass"
                                    : "undecided"},
      {"nights", array_of(history.nights,
                          [&](const Night& one) { return legible(history.title_of(&one - history.nights.data())); })},
      {"damaged", array_of(history.damaged, legible, kMostListed)},
      {"shifts", shifts},
      {"shiftCount", history.shifts.size()},
      {"series", array_of(shown, series_json)}};
}

// The worst row of each call of a watched model. Where there are too many, the worst of each stretch of calls.
Json calls_json(const SavedRun& run) {
  std::map<std::string, const AccuracyRow*> worst;
  for (const AccuracyRow& row : run.accuracy) keep_worse(worst[lowercase(row.id)], &row);
  const std::vector<ListedCall>& calls = run.manifest.calls;
  const size_t stride = 1 + calls.size() / kMostPoints;
  Json points = Json::array();
  const AccuracyRow* shown = nullptr;
  for (size_t i = 0; i < calls.size(); ++i) {
    if (i % stride == 0) shown = nullptr;
    const AccuracyRow* row = worst[lowercase(calls[i].id)];
    if (row == nullptr) continue;
    if (shown == nullptr) points.emplace_back();
    keep_worse(shown, row);
    if (shown == row) points.back() = {i + 1, figure_json(row->score), name_of(row->verdict), legible(calls[i].title)};
  }
  return points;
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
          {"madeBy", legible(report.run.manifest.made_by)},
          {"calls", calls_json(report.run)},
          {"groups", groups_json(report)},
          {"baseline", baseline_json(report.baseline_run)},
          {"history", history_json(report)},
          {"speeds", speeds_json(report)},
          {"speedCount", report.speeds.size()},
          {"versus", legible(report.versus)},
          {"failures", array_of(report.failures, failure_json, kMostListed)},
          {"failureCount", report.failures.size()},
          {"found", array_of(report.found, failure_json, kMostListed)},
          {"foundCount", report.found.size()},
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
