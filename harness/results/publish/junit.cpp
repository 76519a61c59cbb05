// A test for each kernel, operator and dtype, so that names stay the same from night to night and the file stays small.
// What was not decided there, or is excused, is a skipped test beside it.
#include <map>

#include "harness/results/publish/escape.h"
#include "harness/results/publish/report.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

enum class Outcome { passed, failed, skipped };

struct Test {
  std::string name;
  Outcome outcome = Outcome::passed;
  std::string message;
  std::vector<std::string> lines;
};

using Suites = std::vector<std::pair<std::string, std::vector<Test>>>;

// `decided` is the test if nothing fails, and `failing` the outcome otherwise. `causes` tells why rows have a verdict.
template <class Causes>
void add_tests(Test decided, Outcome failing, const Tally& tally, Causes causes, std::vector<Test>& tests) {
  const bool fails = tally.count(is_failure) > 0;
  if (fails) decided.outcome = failing;
  if (decided.outcome == Outcome::skipped) decided.message = fails ? "a finding: " : "too little evidence: ";
  decided.message += tally.text();
  if (fails || tally[Verdict::pass] > 0) tests.push_back(decided);
  for (const Verdict verdict : {Verdict::known, Verdict::undecided, Verdict::unsupported}) {
    if (tally[verdict] > 0)
      tests.push_back({fmt::format("{} ({})", decided.name, name_of(verdict)), Outcome::skipped, causes(verdict)});
  }
}

std::vector<std::string> details_of(const ListedFailure& failure) {
  std::vector<std::string> lines = std::vector{failure.worst} + failure.diagnosis() + std::vector{failure.replay};
  std::erase(lines, "");
  for (std::string& line : lines) line.insert(0, "  ");
  return lines;
}

std::vector<std::string> failure_lines(const Group& group, const std::vector<const ListedFailure*>& of_op) {
  constexpr size_t kMostLines = 8;
  std::vector<std::string> lines;
  for (const ListedFailure* failure : of_op) {
    if (std::ranges::count(failure->dtypes, group.dtype) == 0) continue;
    if (lines.size() >= kMostLines) {
      lines.emplace_back("and more; accuracy.csv has all");
      break;
    }
    lines.push_back(fmt::format("{}: {}: {}", failure->verdict, failure->heading(), failure->extent()));
    lines = lines + details_of(*failure);
  }
  return lines;
}

void add_kernels(const Report& report, Suites& suites) {
  std::map<std::pair<std::string_view, std::string_view>, std::vector<const ListedFailure*>> failures;
  for (const ListedFailure& failure : report.failures) failures[{failure.impl, failure.op}].push_back(&failure);
  const Group* last = nullptr;
  for (const Group& group : report.overview.groups) {
    if (last == nullptr || last->impl != group.impl) suites.emplace_back(group.impl, std::vector<Test>());
    last = &group;
    add_tests(
        {.name = fmt::format("{} {}", group.op, group.dtype),
         .outcome = group.is_judged() ? Outcome::passed : Outcome::skipped,
         .lines = failure_lines(group, failures[{group.impl, group.op}])},
        report.run.only_finds_in(group.impl) ? Outcome::skipped : Outcome::failed, group.tally,
        [&](Verdict verdict) { return frequent_causes({&group}, verdict); }, suites.back().second);
  }
}

std::vector<Test> tests_of_run(const Report& report) {
  std::vector<Test> tests;
  tests.reserve(report.caveats.size());
  for (const Caveat& caveat : report.caveats)
    tests.push_back({caveat.name, caveat.status != kPassed ? Outcome::failed : Outcome::skipped, caveat.text});
  for (const auto& [name, backend] : report.run.manifest.backends) {
    if (!backend.unavailable.empty()) tests.push_back({name, Outcome::skipped, backend.unavailable});
  }
  const Tally& rest = report.overview.left_out;
  add_tests(
      {"the kernels and operators beyond those listed"}, Outcome::failed, rest,
      [&](Verdict verdict) { return fmt::format("{} results; accuracy.csv has all", rest[verdict]); }, tests);
  return tests;
}

std::vector<Test> tests_of_comparison(const Report& report) {
  constexpr size_t kMostFindings = 3000;
  if (!report.comparison) return {{"no worse", Outcome::skipped, std::string(kNothingCompared)}};
  const Comparison& comparison = *report.comparison;
  std::vector<Test> tests = {{"no worse", comparison.is_worse() ? Outcome::failed : Outcome::passed,
                              comparison.conclusion(), comparison.notes}};
  if (!comparison.judges_speed) tests.push_back({"no slower", Outcome::skipped, comparison.conclusion()});
  if (!comparison.hidden.empty()) tests.push_back({"no slower", Outcome::skipped, comparison.caveat()});
  for (const Finding& finding : comparison.findings) {
    if (!finding.is_worse || tests.size() > kMostFindings) continue;
    Test& test = tests.emplace_back(
        Test{fmt::format("{}: {} {} {}", name_of(finding.change), finding.impl, finding.op, finding.dtype),
             Outcome::failed, finding.figures});
    test.lines.push_back(fmt::format("{}; cases: {}", heading_of(finding), finding.cases.size()));
    if (!finding.cases.empty()) test.lines.push_back(command_for(finding, report.run));
  }
  return tests;
}

std::vector<Test> tests_of_history(const Report& report) {
  if (!report.history) return {};
  const History& history = *report.history;
  Test test{"no worse than at its best", history.is_worse() ? Outcome::failed : Outcome::passed, history.conclusion()};
  if (!history.can_tell()) test.outcome = Outcome::skipped;
  for (const Shift& shift : history.shifts) {
    if (shift.is_worse)
      test.lines = test.lines + std::vector{history.heading_of(shift) + ": " + history.describe(shift),
                                            history.bisect_command(shift)};
  }
  std::vector<Test> tests = {test};
  if (!history.damaged.empty()) tests.push_back({"damaged nights", Outcome::skipped, join(history.damaged, "; ")});
  return tests;
}

std::vector<Test> tests_of_search(const Report& report) {
  if (!report.search) return {};
  std::vector<Test> tests;
  tests.reserve(report.found.size());
  for (const ListedFailure& failure : report.found) {
    tests.push_back({fmt::format("{}: {}", failure.impl, failure.heading()),
                     failure.verdict == "finding" ? Outcome::skipped : Outcome::failed,
                     fmt::format("{}, such as {}", failure.extent(), failure.smallest), details_of(failure)});
  }
  if (std::ranges::find(tests, Outcome::failed, &Test::outcome) == tests.end())
    tests.push_back(
        {"fresh cases", report.search->status == kPassed ? Outcome::passed : Outcome::failed, report.search->line()});
  return tests;
}

std::string test_element(const std::string& suite, const Test& test) {
  const std::string start = fmt::format(R"(    <testcase classname="{}" name="{}")", as_xml(suite), as_xml(test.name));
  if (test.outcome == Outcome::passed) return start + "/>\n";
  std::string body = as_xml(test.message);
  for (const std::string& line : test.lines) body += "\n" + as_xml(line);
  return start + (test.outcome == Outcome::failed
                      ? fmt::format("><failure message=\"{}\">{}</failure></testcase>\n", as_xml(test.message), body)
                      : fmt::format("><skipped message=\"{}\"/></testcase>\n", as_xml(test.message)));
}

std::string count_attributes(const std::vector<Outcome>& outcomes) {
  return fmt::format(R"(tests="{}" failures="{}" errors="0" skipped="{}")", outcomes.size(),
                     std::ranges::count(outcomes, Outcome::failed), std::ranges::count(outcomes, Outcome::skipped));
}

}  // namespace

std::string junit_xml(const Report& report) {
  Suites suites = {{"the run", tests_of_run(report)},
                   {"against the baseline", tests_of_comparison(report)},
                   {"over the nights", tests_of_history(report)},
                   {"the search", tests_of_search(report)}};
  add_kernels(report, suites);
  std::string text;
  std::vector<Outcome> all;
  for (const auto& [name, tests] : suites) {
    if (tests.empty()) continue;
    std::vector<Outcome> outcomes;
    std::string elements;
    for (const Test& test : tests) {
      outcomes.push_back(test.outcome);
      all.push_back(test.outcome);
      elements += test_element(name, test);
    }
    text += fmt::format("  <testsuite name=\"{}\" {}>\n{}  </testsuite>\n", as_xml(name), count_attributes(outcomes),
                        elements);
  }
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"normcheck\" {}>\n{}</testsuites>\n",
      count_attributes(all), text);
}

}  // namespace normcheck
