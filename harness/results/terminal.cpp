#include "harness/results/terminal.h"

#include <cmath>
#include <set>

#include "harness/results/overview.h"
#include "support/input_error.h"
#include "support/terminal.h"

namespace normcheck {
namespace {

std::string section(std::string_view title, const Table& table) {
  return table.empty() ? "" : fmt::format("\n{}:\n{}", title, aligned(table, 4, "  "));
}

std::string few_or_count(const std::vector<std::string>& names, std::string_view noun) {
  return names.size() <= 3 ? join(names, ", ") : counted(std::ssize(names), noun);
}

// Cases that a kernel was not given, or refused, are told of below, and not counted beside those that it passed.
std::string checked(const Overview& overview) {
  std::vector<Verdict> verdicts(kShownVerdicts.begin(), kShownVerdicts.end());
  std::erase(verdicts, Verdict::unsupported);
  Table what;
  Table counts = {{"impl", "version"}};
  for (const Verdict verdict : verdicts) counts[0].emplace_back(name_of(verdict));
  counts[0].emplace_back("worst pass");
  for (const KernelTotal& kernel : overview.kernels) {
    what.push_back({std::string(kernel.impl),
                    kernel.cases == 0
                        ? "nothing"
                        : fmt::format("{} of {} in {}", counted(kernel.cases, "case"),
                                      few_or_count(kernel.ops, "operator"), few_or_count(kernel.dtypes, "dtype"))});
    auto& row = counts.emplace_back(std::vector{std::string(kernel.impl), kernel.version});
    for (const Verdict verdict : verdicts) row.push_back(std::to_string(kernel.tally[verdict]));
    row.push_back(std::isnan(kernel.worst_pass) ? "" : fmt::format("{:.2f}", kernel.worst_pass));
  }
  return section("Checked", what) + "\n" + aligned(counts, 2);
}

// For each operator and dtype, the largest shape: the one that says most about a kernel. Each kernel shows its plainest
// case of that shape.
std::string timings(const SavedRun& run) {
  using ByKernel = std::map<std::string_view, const SpeedRow*>;
  std::map<std::pair<std::string_view, std::string_view>, std::map<std::pair<int64_t, int64_t>, ByKernel>> all;
  for (const SpeedRow& row : run.speed) {
    if (row.cold || std::isnan(row.ns.median)) continue;
    const SpeedRow*& plainest = all[{row.op, row.dtype}][{row.rows * row.cols, row.cols}][row.impl];
    if (plainest == nullptr || row.id.size() < plainest->id.size()) plainest = &row;
  }
  Table table;
  for (const auto& entry : all) {
    const ByKernel& largest = entry.second.rbegin()->second;
    std::vector<std::string> ratios;
    for (const auto& [impl, row] : largest) {
      ratios.push_back(fmt::format("{} {:.2f}", impl, row->vs_copy.median));
      if (row->verdict != Verdict::pass) ratios.back() += fmt::format(" ({})", name_of(row->verdict));
      if (!row->note.empty()) ratios.back() += fmt::format(" ({})", row->note);
    }
    const SpeedRow& row = *largest.begin()->second;
    table.push_back(
        {std::string(row.op), std::string(row.dtype), fmt::format("{}x{}", row.rows, row.cols), join(ratios, ", ")});
  }
  return section(
      fmt::format("Time over that of a copy of the same bytes (largest cases, threads: {})", run.manifest.threads),
      table);
}

std::string not_checked(const SavedRun& run, const Overview& overview) {
  Table remarks;
  for (const Remark& remark : overview.not_checked) remarks.emplace_back(remark.begin(), remark.end());
  Table features;
  for (const auto& [impl, counts] : run.manifest.undeclared) features.push_back({impl, most_frequent(counts)});
  return section("Not checked", remarks) +
         section("To check so many more cases, declare under supports what the kernel can do", features);
}

// Bits that do not stay the same, where no contract promises that they do.
std::string unsteady_bits(const SavedRun& run) {
  std::map<std::pair<std::string_view, std::string_view>, std::map<std::string_view, std::set<std::string_view>>> noted;
  for (const AccuracyRow& row : run.accuracy) {
    if (!row.note.empty() && row.note != kNothingFinite && !is_failure(row.verdict))
      noted[{row.impl, row.note}][row.op].insert(row.id);
  }
  Table table;
  for (const auto& [key, by_op] : noted) {
    std::vector<std::string> ops;
    for (const auto& [op, cases] : by_op) ops.push_back(fmt::format("{} ({})", op, cases.size()));
    table.push_back({std::string(key.first), std::string(key.second), join(ops, ", ")});
  }
  return section("Noted, and no failure under their contracts", table);
}

std::string known_failures(const Manifest& manifest) {
  std::string text;
  for (const auto& [impl, reason, place, judged, matched, worse, has_older_ceiling] : manifest.known) {
    const std::string what = fmt::format("{}  {}", impl, reason);
    if (matched > 0) text += fmt::format("KNOWN  {} ({} of {} in its region)\n", what, matched, judged);
    if (has_older_ceiling)
      text += fmt::format(
          "       its max_score at {} is for older bounds, and was not applied; normcheck known renews it\n", place);
    if (worse > 0) text += fmt::format("WORSE  {} ({} exceed the record at {})\n", what, worse, place);
    if (matched + worse == 0)
      text +=
          fmt::format("FIXED  {} (this run has {} in its region, and all pass; recorded at {})\n", what, judged, place);
  }
  return text.empty() ? "" : "\n" + text;
}

std::string_view forward_name(const std::string& op) {
  const Operator* known = find_named(operators(), op);
  return known == nullptr ? op : forward_pass(*known).name;
}

// One fault shows in each pass and dtype, and in each variant of its kernel, such as NAME/training.
bool share_a_cause(const ListedFailure& a, const ListedFailure& b) {
  if ((!is_variant(a.impl, b.impl) && !is_variant(b.impl, a.impl)) || forward_name(a.op) != forward_name(b.op))
    return false;
  if (!a.likely_cause.empty() && !b.likely_cause.empty()) return a.likely_cause == b.likely_cause;
  if (!a.advice.empty() && !b.advice.empty()) return a.advice == b.advice;
  // A fault of the forward pass reaches the gradient in ways that no cause follows.
  const ListedFailure& gradient = forward_name(a.op) == a.op ? b : a;
  if (a.op != b.op && a.was_examined && b.was_examined && gradient.likely_cause.empty()) return true;
  // Two that were examined in one kernel have been told apart.
  return a.cause == b.cause &&
         (a.was_examined ? a.op == b.op && a.impl != b.impl && a.likely_cause == b.likely_cause : !b.was_examined);
}

std::string heading(const ListedFailure& failure, const Overview& overview) {
  int64_t tried = 0;
  for (const Group& group : overview.groups)
    tried +=
        group.impl == failure.impl && group.op == failure.op && contains(failure.dtypes, group.dtype) ? group.cases : 0;
  const std::string outputs = join(failure.outputs, ",");
  return fmt::format("{}  {} {}  {}{}: {} of {} cases", failure.impl, failure.op, join(failure.dtypes, ","),
                     outputs.empty() ? "" : outputs + "  ", failure.cause, failure.cases,
                     std::max(tried, failure.cases));
}

std::string describe_cause(const SavedRun& run, const Overview& overview,
                           const std::vector<const ListedFailure*>& alike) {
  const ListedFailure& lead = *alike.front();
  std::string verdict = run.only_finds_in(lead.impl) ? "finding" : lead.verdict;
  std::ranges::transform(verdict, verdict.begin(), toupper);
  std::vector<std::string> lines = std::vector{lead.smallest, lead.worst} + lead.diagnosis();
  for (const ListedFailure* other : std::span(alike).subspan(1)) {
    if (!other->advice.empty()) add_once(lines, other->diagnosis().back());
  }
  for (size_t start = 0, end = 0; start < lead.traceback.size(); start = end + 1)
    lines.push_back(lead.traceback.substr(
        start, (end = std::min(lead.traceback.find('\n', start), lead.traceback.size())) - start));
  lines.push_back(lead.replay + lead.hint);
  for (const ListedFailure* other : std::span(alike).subspan(1))
    lines.push_back("also in " + heading(*other, overview));
  std::erase(lines, "");
  return fmt::format("\n{}  {}; the smallest:\n  {}\n", verdict, heading(lead, overview), join(lines, "\n  "));
}

std::string failures(const SavedRun& run, const Overview& overview) {
  constexpr size_t kShown = 30;
  std::vector<std::vector<const ListedFailure*>> causes;
  size_t left_out = 0;
  for (const ListedFailure& failure : run.manifest.failures) {
    const auto cause =
        std::ranges::find_if(causes, [&](const auto& alike) { return share_a_cause(*alike.front(), failure); });
    if (cause != causes.end()) {
      cause->push_back(&failure);
      // One that is explained leads.
      if (cause->front()->likely_cause.empty() && !failure.likely_cause.empty())
        std::swap(cause->front(), cause->back());
    } else if (causes.size() < kShown) {
      causes.push_back({&failure});
    } else {
      ++left_out;
    }
  }
  std::string text;
  for (const auto& alike : causes) text += describe_cause(run, overview, alike);
  return left_out == 0 ? text
                       : text + fmt::format("\n... and {} more distinct failures; accuracy.csv has all.\n", left_out);
}

}  // namespace

std::string terminal_summary(const SavedRun& run) {
  const Manifest& manifest = run.manifest;
  const Overview overview = overview_of(run);
  std::string warnings;
  for (const std::string& warning : conclude(run).warnings) warnings += "WARN  " + warning + "\n";
  return printable(
      fmt::format("{}: {}{} in {:.1f} s; {} certified by the exact reference\n", manifest.suite,
                  manifest.shard.empty() ? "" : fmt::format("shard {} of ", manifest.shard),
                  counted(manifest.cases, "case"), manifest.seconds, counted(manifest.certified_rows, "row")) +
      checked(overview) + timings(run) + not_checked(run, overview) + unsteady_bits(run) + known_failures(manifest) +
      failures(run, overview) + "\n" + warnings + (warnings.empty() ? "" : "\n"));
}

}  // namespace normcheck
