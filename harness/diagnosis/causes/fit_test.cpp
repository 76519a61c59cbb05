// A mutation runs the reference under other options than the kernel had, so it may read what is not there. The
// sanitizers see that here, as do the assertions of Stored::at.
#include "harness/diagnosis/causes/fit.h"

#include <gmock/gmock.h>

#include <set>

#include "harness/run/call/library.h"
#include "support/files/text_file.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

const CallOptions kInThisProcess{1, [](const Visit&, const std::function<void()>& code) { code(); }};

std::vector<KernelInfo> specimens_for(const Operator& op, std::string_view prefix) {
  static const std::vector<KernelInfo> all = describe_library(program_folder() / "specimens/specimens.so").kernels;
  std::vector<KernelInfo> kernels;
  std::ranges::copy_if(all, std::back_inserter(kernels),
                       [&](const KernelInfo& one) { return one.op == op.name && one.name.starts_with(prefix); });
  return kernels;
}

// Each value of each option, alone and beside the first other change that gives it an effect. A row has two blocks of
// scales and a tail.
std::vector<Case> cases_with_every_option(const Operator& op) {
  std::vector<Settings> changes = {{}};
  for (const Option& option : op.options) {
    for (const std::string& value : option.values()) {
      if (value != option.fallback && !option.is_layout) changes.push_back({{option.name, value}});
    }
  }
  std::vector<Case> cases;
  for (const Settings& change : changes) {
    for (const Settings& beside : changes) {
      try {
        Settings both = change;
        both.insert(beside.begin(), beside.end());
        const Problem problem(op, op.dtypes[cases.size() % op.dtypes.size()], {2, 70}, both);
        if (problem.settings() != both) continue;
        cases.emplace_back(problem, InputKind(), 1);
        break;
      } catch (const InputError&) {
        continue;  // they do not go together
      }
    }
  }
  return cases;
}

TEST(Causes, CanAllBeTriedOnEveryOutputUnderEveryOption) {
  std::set<std::string_view> tried;
  for (const Operator& op : operators()) {
    if (op.lines->quotes_lines) continue;
    for (const Case& test_case : cases_with_every_option(op)) {
      const KernelInfo kernel = specimens_for(op, "specimens/sound/plain").at(0);
      if (contains(kernel.declared.missing_features(test_case.problem()), "scale_rule")) continue;
      for (const Tensor& output : kernel.declared.outputs(test_case.problem())) {
        const Probe probe(test_case, kernel, output.name, kInThisProcess);
        if (!probe.has_output()) continue;
        EXPECT_NE(probe.verdict_under({}), Verdict::fail) << test_case.id() << " " << output.name;
        for (const Cause& cause : causes()) {
          for (const Mutation& mutation : cause.mutations) std::ignore = probe.verdict_under(mutation);
          tried.insert(cause.name);
        }
      }
    }
  }
  for (const Cause& cause : causes()) EXPECT_THAT(tried, testing::Contains(cause.name));
}

TEST(Causes, OfFormulasCanAllBeTriedAndSomeDoNotFitASoundKernel) {
  for (const Operator& op : operators()) {
    if (!op.lines->quotes_lines) continue;
    const Case test_case(Problem::example(op, "f32").resized(Shape(op.dimensions.size(), 4)), InputKind(), 1);
    const KernelInfo kernel = specimens_for(op, "specimens/sound/plain").at(0);
    const Probe probe(test_case, kernel, kernel.declared.outputs(test_case.problem()).front().name, kInThisProcess);
    const auto fails = [&](const Cause& one) { return probe.verdict_under(one.mutations.front()) == Verdict::fail; };
    EXPECT_EQ(probe.verdict_under({}), Verdict::pass) << op.name;
    if (op.plain_name().starts_with("glu")) continue;  // it has no sum and no constant
    EXPECT_GT(std::ranges::count_if(causes_for(op), fails), 0) << op.name;
  }
}

TEST(Causes, CanBeSoughtForEveryFaultUnderEveryOption) {
  int failures = 0;
  int explained = 0;
  for (const Operator& op : operators()) {
    if (op.lines->quotes_lines) continue;
    for (const Case& test_case : cases_with_every_option(op)) {
      for (const KernelInfo& kernel : specimens_for(op, "specimens/faulty/")) {
        if (!kernel.declared.missing_features(test_case.problem()).empty()) continue;
        LoadedCase loaded(test_case, kInThisProcess);
        loaded.run(kernel, 0);
        const std::vector<Result> results = loaded.results().front();
        const auto failed = std::ranges::find(results, Verdict::fail, &Result::verdict);
        if (failed == results.end()) continue;
        ++failures;
        explained +=
            fitting_causes({&test_case, 1}, {}, kernel, failed->output, kInThisProcess).fitting.empty() ? 0 : 1;
      }
    }
  }
  EXPECT_GT(failures, 500);
  EXPECT_GT(explained, failures / 2);
}

}  // namespace
}  // namespace normcheck
