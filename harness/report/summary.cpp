#include <map>
#include <set>

#include "harness/report/layout.h"
#include "support/input_error.h"
#include "support/text.h"

namespace normcheck {
namespace {

using Table = std::vector<std::vector<std::string>>;

std::string counts_table(const Report& report) {
  constexpr std::array kOrder = {Verdict::pass,        Verdict::fail,  Verdict::known,  Verdict::undecided,
                                 Verdict::unsupported, Verdict::crash, Verdict::timeout};
  std::map<std::string, std::pair<VerdictCounts, double>> tallies;
  for (const Result& result : report.judged.results) {
    auto& [counts, worst] = tallies[result.impl];
    ++counts[static_cast<size_t>(result.verdict)];
    if (result.verdict == Verdict::pass) worst = std::max(worst, result.score);
  }
  Table table = {{"impl", "version"}};
  for (const Verdict verdict : kOrder) table[0].emplace_back(name_of(verdict));
  table[0].emplace_back("worst pass");
  for (const auto& [impl, tally] : tallies) {
    auto& row = table.emplace_back(std::vector{impl, backend_of(report, impl).version});
    for (const Verdict verdict : kOrder) row.push_back(std::to_string(tally.first[static_cast<size_t>(verdict)]));
    row.push_back(tally.first[0] == 0 ? "" : fmt::format("{:.2f}", tally.second));
  }
  return aligned(table, 2);
}

// For each operator and dtype, the largest shape: the one that says most about a kernel. Each kernel shows its plainest
// case of that shape.
std::string speed_table(const Report& report) {
  using Size = std::pair<int64_t, int64_t>;
  std::map<std::pair<const Operator*, const Format*>, std::map<Size, std::map<std::string, const Timing*>>> all;
  for (const Timing& timing : report.timings.value()) {
    if (timing.cold || !timing.nanoseconds) continue;
    const Problem& problem = timing.subject->problem();
    const Timing*& plainest =
        all[{&problem.op(), &problem.dtype()}][{timing.subject->elements(), problem.cols()}][timing.impl];
    if (plainest == nullptr || timing.subject->id().size() < plainest->subject->id().size()) plainest = &timing;
  }
  Table table;
  for (const auto& entry : all) {
    const std::map<std::string, const Timing*>& largest = entry.second.rbegin()->second;
    std::vector<std::string> ratios;
    for (const auto& [impl, timing] : largest) {
      const std::string verdict =
          timing->verdict == Verdict::pass ? "" : fmt::format(" ({})", name_of(timing->verdict));
      ratios.push_back(fmt::format("{} {:.2f}{}{}", impl, timing->vs_copy.median, verdict,
                                   timing->note.empty() ? "" : " (" + timing->note + ")"));
    }
    const Problem& problem = largest.begin()->second->subject->problem();
    table.push_back({problem.op().name, std::string(problem.dtype().name),
                     fmt::format("{}x{}", problem.rows(), problem.cols()), join(ratios, ", ")});
  }
  if (table.empty()) return "";
  return fmt::format("\nTime over that of a copy of the same bytes (largest cases, threads: {}):\n",
                     report.limits.threads) +
         aligned(table, 4, "  ");
}

// "bound too wide (12), ...": the most frequent first.
std::string most_frequent(const std::map<std::string, int64_t>& counts) {
  constexpr size_t kShown = 4;
  std::vector<std::pair<std::string, int64_t>> causes(counts.begin(), counts.end());
  std::stable_sort(causes.begin(), causes.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(kShown, causes.size()); ++i)
    parts.push_back(fmt::format("{} ({})", causes[i].first, causes[i].second));
  if (causes.size() > kShown) parts.push_back(fmt::format("{} more", causes.size() - kShown));
  return join(parts, "; ");
}

std::string not_checked(const Report& report) {
  std::set<const Operator*> ops;
  for (const Case& subject : report.cases) ops.insert(&subject.problem().op());
  std::map<std::pair<std::string, Verdict>, std::map<std::string, int64_t>> causes;
  for (const Result& result : report.judged.results) {
    if (!is_decided(result.verdict)) ++causes[{backend_of(report, result.impl).name, result.verdict}][result.cause];
  }
  Table table;
  for (const Backend& backend : report.backends) {
    if (!backend.unavailable.empty()) table.push_back({backend.name, "not run", backend.unavailable});
    if (!backend.kernels.empty() && backend.kernels[0].device == NC_EMULATED) {
      table.push_back({backend.name, "no GPU", "it ran on the CPU, which shows its logic but not a GPU's rounding"});
    }
    std::vector<std::string> absent;
    for (const Operator* op : ops) {
      const auto is_for_op = [&](const KernelInfo& kernel) { return kernel.op == op->name; };
      if (std::none_of(backend.kernels.begin(), backend.kernels.end(), is_for_op)) absent.push_back(op->name);
    }
    if (backend.unavailable.empty() && !absent.empty())
      table.push_back({backend.name, "no kernel", join(absent, ", ")});
    for (const Verdict verdict : {Verdict::unsupported, Verdict::undecided}) {
      const auto found = causes.find({backend.name, verdict});
      if (found != causes.end())
        table.push_back({backend.name, std::string(name_of(verdict)), most_frequent(found->second)});
    }
  }
  return table.empty() ? "" : "\nNot checked:\n" + aligned(table, 3, "  ");
}

std::string known_failures(const Report& report) {
  std::string text;
  for (const KnownFailure& record : report.known) {
    const std::string what = fmt::format("{}  {}", record.impl, record.reason);
    if (record.matched > 0)
      text += fmt::format("KNOWN  {} ({} of {} in its region)\n", what, record.matched, record.judged);
    if (record.worse > 0)
      text += fmt::format("WORSE  {} ({} exceed the record at {})\n", what, record.worse, record.place);
    if (record.judged > 0 && record.matched + record.worse == 0) {
      text += fmt::format("FIXED  {} (this run has {} in its region, and all pass; recorded at {})\n", what,
                          record.judged, record.place);
    }
  }
  return text.empty() ? "" : "\n" + text;
}

std::string describe_failure(const Report& report, const Failure& failure) {
  const Result& smallest = failure.smallest;
  std::string verdict(name_of(smallest.verdict));
  std::transform(verdict.begin(), verdict.end(), verdict.begin(), toupper);
  std::string text = fmt::format("\n{}  {}  {} {}  {}  {}: {} of {} cases; the smallest:\n", verdict, smallest.impl,
                                 smallest.subject->problem().op().name, join(failure.dtypes, ","),
                                 join(failure.outputs, ","), smallest.cause, failure.count, failure.of);
  const std::vector<std::string> lines =
      std::vector{smallest.subject->id(), smallest.worst.row >= 0 ? describe_worst(smallest) : ""} +
      describe_diagnosis(failure) + std::vector{report.how_to_repeat(backend_of(report, smallest.impl), smallest)};
  for (const std::string& line : lines) {
    if (!line.empty()) text += "  " + line + "\n";
  }
  return text;
}

// Bits that do not stay the same, where no contract promises that they do.
std::string unsteady_bits(const Report& report) {
  std::map<std::tuple<std::string, std::string, std::string>, std::set<const Case*>> noted;
  for (const Result& result : report.judged.results) {
    if (!result.note.empty() && !is_failure(result.verdict))
      noted[{result.impl, result.note, result.subject->problem().op().name}].insert(result.subject);
  }
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> lines;
  for (const auto& [key, cases] : noted)
    lines[{std::get<0>(key), std::get<1>(key)}].push_back(fmt::format("{} ({})", std::get<2>(key), cases.size()));
  Table table;
  for (const auto& [key, ops] : lines) table.push_back({key.first, key.second, join(ops, ", ")});
  return table.empty() ? "" : "\nNoted, and no failure under their contracts:\n" + aligned(table, 3, "  ");
}

std::string failures(const Report& report) {
  const size_t shown = std::min<size_t>(report.failures.size(), 30);
  std::string text;
  for (size_t i = 0; i < shown; ++i) text += describe_failure(report, report.failures[i]);
  if (shown == report.failures.size()) return text;
  return text +
         fmt::format("\n... and {} more distinct failures; accuracy.csv has all.\n", report.failures.size() - shown);
}

}  // namespace

std::string summary(const Report& report) {
  const std::string share =
      report.shard ? fmt::format("shard {}, with {} of ", report.shard->text(), report.jobs.size()) : "";
  return printable(fmt::format("{}: {}{} in {:.1f} s; {} rows certified by the exact reference\n\n", report.suite,
                               share, counted(std::ssize(report.cases), "case"), report.seconds,
                               report.judged.certified_rows) +
                   counts_table(report) + (report.timings ? speed_table(report) : "") + not_checked(report) +
                   unsteady_bits(report) + known_failures(report) + failures(report));
}

}  // namespace normcheck
