// The short summary, for a CI job's page or a chat.
#include <cmath>

#include "harness/results/publish/escape.h"
#include "harness/results/publish/markdown.h"
#include "harness/results/publish/report.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

std::string counts_row(std::vector<std::string> cells, const Tally& tally, double worst_pass) {
  for (const Verdict verdict : kShownVerdicts) {
    const char* stress = is_failure(verdict) && tally[verdict] > 0 ? "**" : "";
    cells.push_back(fmt::format("{0}{1}{0}", stress, tally[verdict]));
  }
  cells.push_back(std::isnan(worst_pass) ? "" : fmt::format("{:.2f}", worst_pass));
  return table_row(cells);
}

std::string counts_section(const Overview& overview) {
  std::vector<std::string> names = {"kernel", "version"};
  for (const Verdict verdict : kShownVerdicts) names.emplace_back(name_of(verdict));
  names.emplace_back("worst pass");
  std::vector<KernelTotal> kernels = overview.kernels;
  std::ranges::stable_partition(kernels, [](const KernelTotal& kernel) { return kernel.tally.count(is_failure) > 0; });
  return table_head(names, 2) + (kernels.size() == 1 ? "" : counts_row({"*all*", ""}, overview.tally, kNoFigure)) +
         first_of(kernels, 40, [](const KernelTotal& kernel) {
           return counts_row({as_markdown(kernel.impl), as_markdown(kernel.version)}, kernel.tally, kernel.worst_pass);
         });
}

std::string comparison_section(const Report& report) {
  std::string text = "\n## Against the baseline\n\n";
  if (!report.comparison) return fmt::format("{}{}\n", text, kNothingCompared);
  const Comparison& comparison = *report.comparison;
  text += fmt::format("**{}**. Compared {} results and {} timings with {}.\n", as_markdown(comparison.conclusion()),
                      comparison.results, comparison.timings, as_markdown(report.baseline));
  return text + findings_markdown(comparison);
}

std::string history_section(const Report& report) {
  if (!report.history) return "";
  const History& history = *report.history;
  return fmt::format("\n## Over {}\n\n**{}**.\n", counted(std::ssize(history.nights), "night"),
                     as_markdown(history.conclusion())) +
         first_of(history.damaged, 10,
                  [](const std::string& why) { return "\nPassed over " + as_markdown(why) + "\n"; }) +
         first_of(history.shifts, 10, [&](const Shift& shift) {
           const std::string command = history.bisect_command(shift);
           return fmt::format("\n{0}{1}{0}: {2}\n{3}", shift.is_worse ? "**" : "",
                              as_markdown(history.heading_of(shift)), as_markdown(history.describe(shift)),
                              command.empty() ? "" : "\n    " + legible(command) + "\n");
         });
}

std::string failure_paragraph(const ListedFailure& failure) {
  std::string text =
      fmt::format("\n### {}: {}, {}\n\nCause: {}", as_markdown(failure.verdict), as_markdown(failure.impl),
                  as_markdown(failure.heading()), as_markdown(failure.extent()));
  if (!failure.worst.empty()) text += "<br>" + as_markdown(failure.worst);
  for (const std::string& line : failure.diagnosis()) text += "<br>" + as_markdown(line);
  return text + (failure.replay.empty() ? "\n" : fmt::format("\n\n    {}\n", legible(failure.replay)));
}

std::string remarks_section(const std::string& title, const std::vector<Remark>& remarks) {
  if (remarks.empty()) return "";
  return "\n## " + title + "\n" + table_head({"back end", "what", "why"}, 3) +
         first_of(remarks, 30, [](const Remark& remark) {
           return table_row({as_markdown(remark[0]), as_markdown(remark[1]), as_markdown(remark[2])});
         });
}

}  // namespace

std::string summary_markdown(const Report& report) {
  const Overview& overview = report.overview;
  std::string text = fmt::format("# normcheck: {}\n", as_markdown(report.conclusion()));
  text += caveat_quotes(report);
  text += facts_line(overview.facts) + counts_section(overview) + comparison_section(report) + history_section(report);
  if (!report.failures.empty()) text += "\n## Failures\n" + first_of(report.failures, 15, failure_paragraph);
  if (!report.found.empty()) text += "\n## Found by the search\n" + first_of(report.found, 15, failure_paragraph);
  return text + remarks_section("Known failures", overview.known) +
         remarks_section("Not checked", overview.not_checked);
}

}  // namespace normcheck
