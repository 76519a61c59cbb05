#include "harness/results/history/compare.h"
#include "support/input_error.h"
#include "support/terminal.h"
#include "support/text.h"

namespace normcheck {

std::string_view name_of(Change change) {
  constexpr std::array kNames = {"newly failing",
                                 "failing worse",
                                 "less accurate, though still passing",
                                 "no longer checked",
                                 "slower",
                                 "speed not decided",
                                 "fixed",
                                 "more accurate",
                                 "bits changed, but no worse",
                                 "newly checked",
                                 "faster"};
  return kNames[static_cast<size_t>(change)];
}

bool Comparison::is_worse() const { return !is_whole || std::ranges::any_of(findings, &Finding::is_worse); }

std::string Comparison::conclusion() const {
  std::vector<std::string> reasons;
  for (const Finding& finding : findings) {
    if (finding.is_worse && !contains(reasons, name_of(finding.change))) reasons.emplace_back(name_of(finding.change));
  }
  if (!is_whole) reasons.emplace_back("the new run is incomplete");
  return (reasons.empty() ? hidden.empty() ? "NO WORSE" : "NO WORSE in accuracy" : "WORSE: " + join(reasons, "; ")) +
         (hidden.empty() ? "" : ". WARNING: " + caveat()) +
         (judges_speed || timings == 0 ? "" : ". Speed was not judged, since the machines differ") +
         (new_timings == 0 ? "" : ". " + counted(new_timings, "timing") + " had nothing to be compared with");
}

std::string Comparison::sensitivity() const {
  if (visible.empty()) return "";
  const auto percent = [](double factor) { return fmt::format("{:.0f}%", 100 * factor - 100); };
  const std::string usual = percent(median(visible));
  const std::string most = percent(std::ranges::max(visible));
  return fmt::format("The smallest slowdown that could have been seen is {}{}.", usual,
                     usual == most ? "" : " in a typical warm timing, and " + most + " in the noisiest");
}

std::string Comparison::caveat() const {
  if (hidden.empty()) return "";
  return fmt::format("speed is not decided in {} of {}, where a slowdown of up to {:.0f}% could be hidden",
                     hidden.size(), counted(std::ssize(visible), "warm timing"), 100 * std::ranges::max(hidden) - 100);
}

std::string describe(const Comparison& comparison) {
  constexpr int kShown = 12;  // of each kind
  std::string text =
      fmt::format("Both runs have {} decided results and {} timings.\n", comparison.results, comparison.timings);
  if (!comparison.visible.empty()) text += comparison.sensitivity() + "\n";
  for (const std::string& note : comparison.notes) text += "Note: " + note + "\n";
  const std::vector<Finding>& findings = comparison.findings;
  for (auto first = findings.begin(), end = first; first != findings.end(); first = end) {
    end = std::find_if(first, findings.end(), [&](const Finding& one) { return one.change != first->change; });
    text += fmt::format("\n{}:\n", name_of(first->change));
    for (const Finding& finding : std::span(first, std::min<size_t>(end - first, kShown))) {
      const size_t count = finding.cases.size();
      text += fmt::format("  {}  {} {}  {}{}{} case{}\n    {}: {}\n", finding.impl, finding.op, finding.dtype,
                          join(finding.outputs, ","), finding.outputs.empty() ? "" : "  ", count,
                          count == 1 ? "" : "s, such as", finding.cases.front(), finding.figures);
    }
    if (end - first > kShown)
      text += fmt::format("  ... and {} more kernels, operators or dtypes\n", end - first - kShown);
  }
  return printable(text);
}

}  // namespace normcheck
