// The short summary, for a CI job's page or a chat.
#include <cmath>

#include "harness/results/publish/escape.h"
#include "harness/results/publish/markdown.h"
#include "harness/results/publish/report.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

// What `write` makes of the first `most`, and how many more there are.
template <class Item, class Write>
std::string first_of(const std::vector<Item>& items, size_t most, Write write) {
  std::string text;
  for (size_t i = 0; i < std::min(most, items.size()); ++i) text += write(items[i]);
  return items.size() <= most ? text : text + fmt::format("\n… and {} more; see report.html.\n", items.size() - most);
}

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

std::string finding_row(const Finding& finding) {
  return table_row({fmt::format("{0}{1}{0}", finding.is_worse ? "**" : "", name_of(finding.change)),
                    as_markdown(finding.impl), as_markdown(subject_of(finding)), as_markdown(finding.figures),
                    finding.cases.empty() ? "" : as_markdown(finding.cases.front()),
                    std::to_string(finding.cases.size())});
}

std::string comparison_section(const Report& report) {
  std::string text = "\n## Against the baseline\n\n";
  if (!report.comparison) return fmt::format("{}{}\n", text, kNothingCompared);
  const Comparison& comparison = *report.comparison;
  text += fmt::format("**{}**. Compared {} results and {} timings with {}.\n", as_markdown(comparison.conclusion()),
                      comparison.results, comparison.timings, as_markdown(report.baseline));
  text += first_of(comparison.notes, 20, [](const std::string& note) { return "\nNote: " + as_markdown(note) + "\n"; });
  if (comparison.findings.empty()) return text;
  return text + table_head({"change", "kernel", "of", "figures", "clearest case", "cases"}, 5) +
         first_of(comparison.findings, 30, finding_row);
}

std::string failure_paragraph(const ListedFailure& failure) {
  std::string text =
      fmt::format("\n### {}: {}, {}\n\nCause: {}", as_markdown(failure.verdict), as_markdown(failure.impl),
                  as_markdown(failure.subject()), as_markdown(failure.extent()));
  for (const std::string& line : failure.diagnosis()) text += "<br>" + as_markdown(line);
  return fmt::format("{}\n\n    {}\n", text, legible(failure.replay));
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
  std::vector<std::string> facts;
  for (const auto& [name, value] : overview.facts) facts.push_back(fmt::format("{}: {}", name, as_markdown(value)));
  if (!facts.empty()) text += "\n" + join(facts, " · ") + "\n";
  text += counts_section(overview) + comparison_section(report);
  if (!report.failures.empty()) text += "\n## Failures\n" + first_of(report.failures, 15, failure_paragraph);
  return text + remarks_section("Known failures", overview.known) +
         remarks_section("Not checked", overview.not_checked);
}

}  // namespace normcheck
