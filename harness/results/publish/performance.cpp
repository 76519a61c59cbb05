// The tables of cases against kernels.
#include <cmath>
#include <set>
#include <span>

#include "harness/results/publish/escape.h"
#include "harness/results/publish/figures.h"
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

// `notes` are those of the table, which the cell refers to by number.
std::string markdown_cell(const SpeedLine& line, const SpeedRow& timing, std::vector<std::string>& notes) {
  const char* stress = &timing == line.fastest() ? "**" : "";
  std::string text =
      std::isnan(timing.ns.median)
          ? "not timed"
          : fmt::format("{0}{1}{0} {2}", stress, duration_text(timing.ns.median), spread_text(timing.ns));
  if (&timing != line.versus && std::isfinite(line.speed_up(timing)))
    text += " (" + rounded(line.speed_up(timing)) + "×)";
  if (timing.verdict != Verdict::pass) text += fmt::format(" **{}**", name_of(timing.verdict));
  if (timing.note.empty()) return text;
  add_once(notes, timing.note);
  return fmt::format("{} \\[{}\\]", text, std::ranges::find(notes, timing.note) - notes.begin() + 1);
}

std::string copy_cell(const SpeedLine& line) {
  std::vector<double> copies;
  for (const auto& [impl, timing] : line.timings) {
    if (!std::isnan(timing->ns.median)) copies.push_back(timing->ns.median / timing->vs_copy.median);
  }
  return copies.empty() ? "" : duration_text(median(copies));
}

// Over the cases that it passes.
std::string mean_cell(std::span<const SpeedLine> lines, std::string_view kernel, bool has_versus) {
  double sum = 0;
  int count = 0;
  for (const SpeedLine& line : lines) {
    const auto found = line.timings.find(kernel);
    if (found == line.timings.end() || found->second->verdict != Verdict::pass) continue;
    const double ratio = has_versus ? line.speed_up(*found->second) : found->second->vs_copy.median;
    if (!std::isfinite(ratio)) continue;
    sum += std::log(ratio);
    ++count;
  }
  return count == 0 ? "" : rounded(std::exp(sum / count)) + (has_versus ? "×" : "× copy");
}

// They share an operator, a state of the cache and a number of threads.
std::string markdown_table(std::span<const SpeedLine> lines, bool has_versus) {
  const SpeedRow& first = lines.front().first_row();
  const std::set<std::string_view> kernels = kernels_in(lines);
  std::vector<std::string> names = {"case", "copy"};
  std::vector<std::string> means = {"*geometric mean*", ""};
  for (const std::string_view kernel : kernels) {
    names.push_back(as_markdown(kernel));
    means.push_back(mean_cell(lines, kernel, has_versus));
  }
  std::string text = fmt::format("\n## {}, {} cache, {}\n{}", as_markdown(first.op), first.cold ? "cold" : "warm",
                                 counted(first.threads, "thread"), table_head(names, 1));
  std::vector<std::string> notes;
  for (const SpeedLine& line : lines) {
    std::vector cells = {as_markdown(line.title()), copy_cell(line)};
    for (const std::string_view kernel : kernels) {
      const auto found = line.timings.find(kernel);
      cells.push_back(found == line.timings.end() ? "" : markdown_cell(line, *found->second, notes));
    }
    text += table_row(cells);
  }
  text += table_row(means);
  for (size_t i = 0; i < notes.size(); ++i) text += fmt::format("\n\\[{}\\] {}\n", i + 1, as_markdown(notes[i]));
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
      "# Performance\n\nEach cell has the median time of a call, with its 95% interval. The best among the kernels "
      "that "
      "pass is bold, and `copy` is a plain copy of the same bytes.\n";
  if (!report.versus.empty()) text += fmt::format("Speed-ups over {} are in brackets.\n", as_markdown(report.versus));
  text += facts_line(report.overview.facts);
  text += caveat_quotes(report);

  constexpr int64_t kMostTimings = 5000;  // viewers give up on a longer file
  const auto table_of = [](const SpeedRow& row) { return std::tie(row.op, row.cold, row.threads); };
  auto start = report.speeds.begin();
  for (int64_t room = kMostTimings; start != report.speeds.end() && room > 0;) {
    auto end = start;
    while (end != report.speeds.end() && room > 0 && table_of(end->first_row()) == table_of(start->first_row()))
      room -= std::ssize(end++->timings);
    text += markdown_table({start, end}, !report.versus.empty());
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
    const SpeedRow& row = line.first_row();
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
