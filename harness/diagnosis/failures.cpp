#include "harness/diagnosis/failures.h"

#include <set>

#include "harness/diagnosis/domain.h"
#include "harness/run/interrupt.h"

namespace normcheck {
namespace {

using Sweep = std::tuple<std::string_view, const Operator*, const Format*>;

Sweep sweep_of(const Result& result) {
  return {result.impl, &result.subject->problem().op(), &result.subject->problem().dtype()};
}

// A kernel's message may hold the sizes of the case.
std::string without_digits(std::string text) {
  std::erase_if(text, [](unsigned char letter) { return std::isdigit(letter) != 0; });
  return text;
}

bool is_smaller(const Case* a, const Case* b) {
  const auto size = [](const Case* one) {
    return std::tuple<int64_t, size_t, std::string_view>(one->elements(), one->id().size(), one->id());
  };
  return size(a) < size(b);
}

const KernelInfo& kernel_of(const Result& result, const std::vector<Backend>& backends) {
  for (const Backend& backend : backends) {
    for (const KernelInfo& kernel : backend.kernels) {
      if (kernel.name == result.impl && kernel.op == result.subject->problem().op().name) return kernel;
    }
  }
  throw std::logic_error("no kernel is named " + result.impl);
}

// Some from all over those that are cheap, and the smallest in any event.
std::vector<const Case*> probes_among(std::vector<const Case*> cases) {
  constexpr int64_t kCheap = 1 << 14;
  constexpr size_t kProbes = 5;
  std::sort(cases.begin(), cases.end(), is_smaller);
  const size_t cheap =
      std::count_if(cases.begin(), cases.end(), [](const Case* one) { return one->elements() <= kCheap; });
  std::vector<const Case*> probes(std::min(std::clamp<size_t>(cheap, 1, kProbes), cases.size()));
  for (size_t i = 0; i < probes.size(); ++i) probes[i] = cases[i * cheap / probes.size()];
  return probes;
}

// An explanation must fit where the kernel passes, too.
std::vector<const Case*> probes_for(const std::vector<const Result*>& group,
                                    const std::map<const Case*, Verdict>& tried) {
  std::vector<const Case*> failed(group.size());
  std::transform(group.begin(), group.end(), failed.begin(), std::mem_fn(&Result::subject));
  std::vector<const Case*> passed;
  for (const auto& [subject, verdict] : tried) {
    if (verdict == Verdict::pass) passed.push_back(subject);
  }
  return probes_among(failed) + probes_among(passed);
}

}  // namespace

std::vector<Failure> distinct_failures(const std::vector<Result>& results, const std::vector<Backend>& backends,
                                       const Limits& limits) {
  std::map<Sweep, std::map<const Case*, Verdict>> worst;
  std::map<std::tuple<Sweep, std::string_view, std::string>, std::vector<const Result*>> groups;
  for (const Result& result : results) {
    if (result.verdict == Verdict::unsupported) continue;
    Verdict& verdict = worst[sweep_of(result)][result.subject];
    verdict = std::max(verdict, result.verdict);
    if (!is_failure(result.verdict)) continue;
    // A crash takes all outputs with it.
    const std::string_view output = result.verdict == Verdict::fail ? result.output : std::string_view();
    std::vector<const Result*>& group = groups[{sweep_of(result), output, without_digits(result.cause)}];
    if (group.empty() || group.back()->subject != result.subject) group.push_back(&result);
  }

  Interrogator interrogator(limits);
  std::vector<Failure> failures;
  for (auto& [key, group] : groups) {
    std::sort(group.begin(), group.end(),
              [](const Result* a, const Result* b) { return is_smaller(a->subject, b->subject); });
    const std::map<const Case*, Verdict>& tried = worst[std::get<Sweep>(key)];
    Failure& failure = failures.emplace_back(Failure{*group.front(), std::ssize(group), std::ssize(tried)});
    if (failures.size() > kMostDiagnosed || was_interrupted()) continue;
    const KernelInfo& kernel = kernel_of(failure.smallest, backends);
    if (failure.smallest.verdict == Verdict::fail)
      failure.advice = interrogator.habits(kernel, probes_for(group, tried));
    if (failure.smallest.verdict == Verdict::crash)
      failure.advice.where = domain_without_crashes(group, tried, kernel, interrogator);
  }
  return failures;
}

}  // namespace normcheck
