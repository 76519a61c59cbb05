// The tables of cases against kernels.
#include <cmath>
#include <set>
#include <span>

#include "harness/results/publish/escape.h"
#include "harness/results/publish/markdown.h"
#include "harness/results/publish/report.h"
#include "support/files/csv.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

std::set<std::string_view> kernels_in(std::span<const SpeedLine> lines) {
  std::set<std::string_view> kernels;
  for (const SpeedLine& line : lines) {
    for (const auto& entry : line.timings) kernels.insert(entry.first);
  }
  return kernels;
}

// Three digits, and never an exponent.
std::string rounded(double value) {
  int decimals = 0;
  while (decimals < 6 && value * std::pow(10, decimals) < 99.95) ++decimals;
  return fmt::format("{:.{}f}", value, decimals);
}

std::string duration_text(double ns) {
  for (const char* unit : {"ns", "µs", "ms"}) {
    if (ns < 999.5) return rounded(ns) + " " + unit;
    ns /= 1000;
  }
  return rounded(ns) + " s";
}

std::string markdown_cell(const SpeedLine& line, const SpeedRow& timing) {
  const auto stressed = [](bool is, std::string_view text) { return fmt::format("{0}{1}{0}", is ? "**" : "", text); };
  const std::string time = std::isnan(timing.ns.median) ? "not timed" : duration_text(timing.ns.median);
  std::vector<std::string> parts = {stressed(&timing == line.fastest(), time) + ", " +
                                    stressed(timing.verdict != Verdict::pass, name_of(timing.verdict))};
  const auto add = [&](double value, const char* unit) {
    if (std::isfinite(value)) parts.push_back(rounded(value) + unit);
  };
  add(timing.gb_per_s, " GB/s");
  add(timing.vs_copy.median, "× copy");
  if (&timing != line.versus) add(line.speed_up(timing), "× speed-up");
  if (!timing.note.empty()) parts.push_back(as_markdown(timing.note));
  return join(parts, "<br>");
}

// They share an operator, a state of the cache and a number of threads.
std::string markdown_table(std::span<const SpeedLine> lines) {
  const SpeedRow& first = lines.front().subject();
  const std::set<std::string_view> kernels = kernels_in(lines);
  std::vector<std::string> names = {"dtype", "shape", "options"};
  for (const std::string_view kernel : kernels) names.push_back(as_markdown(kernel));
  std::string text = fmt::format("\n## {}, {} cache, {}\n{}", as_markdown(first.op), first.cold ? "cold" : "warm",
                                 counted(first.threads, "thread"), table_head(names, 3));
  for (const SpeedLine& line : lines) {
    std::vector cells = {as_markdown(line.subject().dtype), as_markdown(line.shape()), as_markdown(line.variant())};
    for (const std::string_view kernel : kernels) {
      const auto found = line.timings.find(kernel);
      cells.push_back(found == line.timings.end() ? "" : markdown_cell(line, *found->second));
    }
    text += table_row(cells);
  }
  return text;
}

struct CsvColumn {
  const char* name;
  std::string (*cell)(const SpeedLine&, const SpeedRow&);
};

std::string csv_figure(double value, int digits) {
  return std::isfinite(value) ? fmt::format("{:.{}g}", value, digits) : "";
}

constexpr std::array<CsvColumn, 5> kCsvColumns = {{
    {"verdict", [](const SpeedLine&, const SpeedRow& row) { return std::string(name_of(row.verdict)); }},
    {"ns", [](const SpeedLine&, const SpeedRow& row) { return csv_figure(row.ns.median, 12); }},
    {"gb_per_s", [](const SpeedLine&, const SpeedRow& row) { return csv_figure(row.gb_per_s, 4); }},
    {"vs_copy", [](const SpeedLine&, const SpeedRow& row) { return csv_figure(row.vs_copy.median, 4); }},
    {"speed_up", [](const SpeedLine& line, const SpeedRow& row) { return csv_figure(line.speed_up(row), 4); }},
}};

}  // namespace

std::string performance_markdown(const Report& report) {
  if (report.speeds.empty()) return "# Performance\n\nNothing was timed; `normcheck bench` does that.\n";
  std::string text =
      "# Performance\n\nEach cell has the median time of a call and its verdict, the bandwidth, and the time over that "
      "of a plain copy of the same bytes. The best time among the kernels that pass is bold.\n";
  if (!report.versus.empty()) text += fmt::format("Speed-ups are over {}.\n", as_markdown(report.versus));
  text += caveat_quotes(report);

  constexpr int64_t kMostTimings = 5000;  // viewers give up on a longer file
  const auto table_of = [](const SpeedRow& row) { return std::tie(row.op, row.cold, row.threads); };
  auto start = report.speeds.begin();
  for (int64_t room = kMostTimings; start != report.speeds.end() && room > 0;) {
    auto end = start;
    while (end != report.speeds.end() && room > 0 && table_of(end->subject()) == table_of(start->subject()))
      room -= std::ssize(end++->timings);
    text += markdown_table({start, end});
    start = end;
  }
  const auto left = report.speeds.end() - start;
  return left == 0 ? text : text + fmt::format("\n… and {} more rows; performance.csv has all.\n", left);
}

std::string performance_csv(const Report& report) {
  const std::set<std::string_view> kernels = kernels_in(report.speeds);
  const std::span columns = std::span(kCsvColumns).first(kCsvColumns.size() - (report.versus.empty() ? 1 : 0));
  std::vector<std::string> cells = {"op", "case", "dtype", "rows", "cols", "threads", "cache"};
  for (const std::string_view kernel : kernels) {
    for (const CsvColumn& column : columns) cells.push_back(legible(kernel) + " " + column.name);
  }
  std::string text = csv_line(cells);
  for (const SpeedLine& line : report.speeds) {
    const SpeedRow& row = line.subject();
    cells = {legible(row.op),           legible(row.id),          legible(row.dtype),
             std::to_string(row.rows),  std::to_string(row.cols), std::to_string(row.threads),
             row.cold ? "cold" : "warm"};
    for (const std::string_view kernel : kernels) {
      const auto found = line.timings.find(kernel);
      for (const CsvColumn& column : columns)
        cells.push_back(found == line.timings.end() ? "" : column.cell(line, *found->second));
    }
    text += csv_line(cells);
  }
  return text;
}

}  // namespace normcheck
