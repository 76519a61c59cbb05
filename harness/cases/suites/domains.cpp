#include "harness/cases/suites/domains.h"

#include <utility>

#include "harness/cases/generator.h"
#include "harness/cases/recording.h"

namespace normcheck {
namespace {

constexpr double kMostProbed = 2e7;  // operations

// With a few thousand ordinary values, so that one in a few hundred shows.
Problem probe_for(const Operator& op) {
  constexpr double kCheap = 3e5;
  Problem probe = Problem::example(op, op.dtypes.front());
  const double most_work = std::max(kCheap, 8 * op.work(probe));
  for (int64_t size = 2; size <= 4096 && probe.rows() * probe.cols() < 2048; size *= 2) {
    try {
      const Problem larger = probe.resized(Shape(op.dimensions.size(), size));
      if (op.work(larger) > most_work) break;
      probe = larger;
    } catch (const InputError&) {
      continue;  // the formula cannot have these sizes together
    }
  }
  return probe;
}

class DomainSearch {
 public:
  explicit DomainSearch(const Operator& op) : probe_(probe_for(op)) {}

  [[nodiscard]] std::optional<UndefinedStep> undefined_under(const Settings& settings) const {
    return undefined_in(Case(probe_.with(settings), InputKind(), 1));
  }

  // Step by step, since each may have inputs of its own.
  [[nodiscard]] std::optional<Settings> settle(UndefinedStep step) const {
    Settings settings;
    std::vector<size_t> mended;
    while (true) {
      mended.push_back(step.index);
      const std::vector<Settings> candidates = candidates_for(step, settings);
      std::optional<UndefinedStep> next;
      const auto found = std::ranges::find_if(candidates, [&](const Settings& candidate) {
        next = undefined_under(candidate);
        return !next || !contains(mended, next->index);
      });
      if (found == candidates.end()) return std::nullopt;
      settings = *found;
      if (!next) return widened(settings);
      step = *next;
    }
  }

 private:
  // All of the step's inputs alike; and then, if they are few, each in its own way.
  [[nodiscard]] std::vector<Settings> candidates_for(const UndefinedStep& step, const Settings& settings) const {
    std::vector<std::string> options;
    for (const std::string& input : step.inputs) {
      if (probe_.has(domain_option(input))) options.push_back(domain_option(input));
    }
    std::vector<Settings> alike;
    std::vector<Settings> mixed(options.empty() || options.size() > 3 ? 0 : 1, settings);
    for (const std::string& domain :
         options.empty() ? std::span<const std::string>() : std::span(kDomains).subspan(1)) {
      Settings& all = alike.emplace_back(settings);
      for (const std::string& option : options) all[option] = domain;
    }
    for (const std::string& option : options) {
      for (const Settings& start : std::exchange(mixed, {})) {
        for (const std::string& domain : kDomains) mixed.emplace_back(start)[option] = domain;
      }
    }
    return alike + mixed;
  }

  [[nodiscard]] Settings widened(Settings settings) const {
    for (auto& setting : settings) {
      const std::string needed = setting.second;
      for (auto wider = kDomains.begin(); (setting.second = *wider) != needed && undefined_under(settings);) ++wider;
    }
    return probe_.with(settings).settings();
  }

  Problem probe_;
};

}  // namespace

std::optional<UndefinedStep> undefined_in(const Case& test_case) try {
  const Problem& problem = test_case.problem();
  if (!problem.op().undefined || problem.rows() == 0 || problem.op().work(problem) > kMostProbed) return std::nullopt;
  recordings_for(test_case);
  Generator inputs(test_case);
  return problem.op().undefined(problem, inputs);
} catch (const Unrecorded&) {
  return std::nullopt;
}

std::vector<std::string> masked_inputs(const Operator& op, const Settings& settings) try {
  if (!op.guards_masks) return {};
  const Case test_case(probe_for(op).with(settings), InputKind(), 1);
  recordings_for(test_case);
  Generator inputs(test_case);
  return op.logits(test_case.problem(), inputs);
} catch (const InputError&) {
  return {};  // the sweep tells of such a case
}

Narrowing narrowing_for(const Operator& op) {
  const DomainSearch search(op);
  const std::optional<UndefinedStep> step = search.undefined_under({});
  const std::optional<Settings> settings = step ? search.settle(*step) : std::nullopt;
  if (!settings) return {};
  std::vector<std::string> parts;
  for (const auto& [option, domain] : *settings) parts.push_back(fmt::format("{}={}", option, domain));
  return {*settings, fmt::format("{}, so the cases have {}", step->text(), join(parts, " and "))};
}

}  // namespace normcheck
