// A comparison as Markdown, short enough for a comment on a pull request.
#include "harness/results/publish/figures.h"
#include "harness/results/publish/markdown.h"
#include "harness/run/catalog.h"

namespace normcheck {
namespace {

std::string finding_row(const Finding& finding) {
  return table_row({fmt::format("{0}{1}{0}", finding.is_worse ? "**" : "", name_of(finding.change)),
                    as_markdown(finding.impl), as_markdown(heading_of(finding)), as_markdown(finding.figures),
                    finding.cases.empty() ? "" : as_markdown(finding.cases.front()),
                    std::to_string(finding.cases.size())});
}

struct Line {
  Pair<SpeedRow> pair;
  Estimate factor;
  std::string_view verdict;  // empty if nothing was found
};

std::vector<Line> lines_of(const SavedRun& before, const SavedRun& after, const Comparison& comparison, bool cold) {
  std::map<std::pair<std::string_view, std::string_view>, Change> found;
  for (const Finding& finding : comparison.findings) {
    if (!finding.is_of_speed()) continue;
    for (const std::string& id : finding.cases) found.try_emplace({finding.impl, id}, finding.change);
  }
  std::vector<Line> lines;
  for_each_pair(before.speed, after.speed, [&](const Pair<SpeedRow>& pair) {
    if (pair.before == nullptr || pair.after == nullptr || pair.after->cold != cold) return;
    const auto& [old, now] = std::tie(pair.before->ns, pair.after->ns);
    if (std::isnan(old.median + now.median)) return;
    Line& line = lines.emplace_back(Line{pair, {now.median / old.median, now.low / old.high, now.high / old.low}});
    if (const auto change = found.find({pair.after->impl, pair.after->id}); change != found.end()) {
      // A finding is of a case, and need not show with both states of the cache.
      const bool shows = change->second == Change::slower   ? line.factor.median >= kLeastSlowdown
                         : change->second == Change::faster ? line.factor.median * kLeastSlowdown <= 1
                                                            : !cold;
      if (shows) line.verdict = name_of(change->second);
    }
    if (pair.after->verdict != Verdict::pass) line.verdict = name_of(pair.after->verdict);
  });
  std::ranges::stable_sort(lines, {}, [](const Line& line) {
    const SpeedRow& row = *line.pair.after;
    return std::tuple(row.impl, row.op, row.dtype, static_cast<double>(row.rows) * static_cast<double>(row.cols));
  });
  return lines;
}

std::string with_interval(const Estimate& factor) {
  return fmt::format("{} ({} to {})", change_text(factor.median), change_text(factor.low), change_text(factor.high));
}

// One slow spell falls on many cases, so the mean's interval is the mean of theirs, and no narrower.
Estimate geometric_mean(const std::vector<Line>& lines) {
  Estimate mean{1, 1, 1};
  for (const Line& line : lines) {
    for (const auto end : {&Estimate::median, &Estimate::low, &Estimate::high})
      mean.*end *= std::pow(line.factor.*end, 1 / static_cast<double>(lines.size()));
  }
  return mean;
}

std::string table_of(std::vector<Line> lines, const std::string& title) {
  constexpr size_t kMostLines = 150;  // GitHub takes 65,536 characters in a comment
  if (lines.empty()) return "";
  const std::string mean = table_row({"*geometric mean*", "", "", "", with_interval(geometric_mean(lines)), ""});
  const size_t all = lines.size();
  if (all > kMostLines) std::ranges::stable_partition(lines, [](const Line& line) { return !line.verdict.empty(); });
  lines.resize(std::min(all, kMostLines));
  std::string text = "\n#### " + title + "\n" + table_head({"kernel", "case", "old", "new", "change in time", ""}, 2);
  for (const auto& [pair, factor, verdict] : lines) {
    const SpeedLine of_case{{{pair.after->impl, pair.after}}};
    text +=
        table_row({as_markdown(pair.after->impl), as_markdown(fmt::format("{} {}", pair.after->op, of_case.title())),
                   duration_text(pair.before->ns.median), duration_text(pair.after->ns.median), with_interval(factor),
                   verdict.empty() ? "" : fmt::format("**{}**", verdict)});
  }
  return text + mean +
         (all == lines.size() ? "" : fmt::format("\nThe mean also covers {} more rows.\n", all - lines.size()));
}

}  // namespace

std::string findings_markdown(const Comparison& comparison) {
  std::string text = comparison.visible.empty() ? "" : "\n" + comparison.sensitivity() + "\n";
  text += first_of(comparison.notes, 20, [](const std::string& note) { return "\nNote: " + as_markdown(note) + "\n"; });
  if (comparison.findings.empty()) return text;
  return text + table_head({"change", "kernel", "of", "figures", "clearest case", "cases"}, 5) +
         first_of(comparison.findings, 30, finding_row);
}

std::string comparison_markdown(const SavedRun& before, const SavedRun& after, Comparison comparison) {
  std::string text = fmt::format("### normcheck: {}\n", as_markdown(comparison.conclusion()));
  for (const auto& [name, run] : {std::pair("old", &before), {"new", &after}}) {
    std::vector<std::string> libraries;
    for (const auto& [backend, listed] : run->manifest.backends) {
      if (!listed.given_as.empty()) libraries.push_back(split_alias(listed.given_as).value + " " + listed.version);
    }
    text += facts_line(Facts{{name, libraries.empty() ? run->path.string() : join(libraries, ", ")}} +
                       facts_of(run->manifest));
  }
  const std::string tables = table_of(lines_of(before, after, comparison, false), "Warm cache") +
                             table_of(lines_of(before, after, comparison, true), "Cold cache");
  std::erase_if(comparison.findings, std::mem_fn(&Finding::is_of_speed));
  return text + findings_markdown(comparison) + tables;
}

}  // namespace normcheck
