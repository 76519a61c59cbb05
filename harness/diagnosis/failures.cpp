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

bool is_smaller(const Result* a, const Result* b) {
  const auto size = [](const Result* one) {
    return std::tuple<int64_t, size_t, std::string_view>(one->subject->elements(), one->subject->id().size(),
                                                         one->subject->id());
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

// Some from all over the failures that are cheap, and the smallest in any event.
std::vector<const Case*> probes_among(const std::vector<const Result*>& by_size) {
  constexpr int64_t kCheap = 1 << 14;
  constexpr size_t kProbes = 6;
  const size_t cheap = std::count_if(by_size.begin(), by_size.end(),
                                     [](const Result* one) { return one->subject->elements() <= kCheap; });
  const size_t count = std::clamp<size_t>(cheap, 1, kProbes);
  std::vector<const Case*> probes(count);
  for (size_t i = 0; i < count; ++i) probes[i] = by_size[i * cheap / count]->subject;
  return probes;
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
    std::sort(group.begin(), group.end(), is_smaller);
    const std::map<const Case*, Verdict>& tried = worst[std::get<Sweep>(key)];
    Failure& failure = failures.emplace_back(Failure{*group.front(), std::ssize(group), std::ssize(tried)});
    if (failures.size() > kMostDiagnosed || was_interrupted()) continue;
    const KernelInfo& kernel = kernel_of(failure.smallest, backends);
    if (failure.smallest.verdict == Verdict::fail) failure.advice = interrogator.habits(kernel, probes_among(group));
    if (failure.smallest.verdict == Verdict::crash)
      failure.advice.where = domain_without_crashes(group, tried, kernel, interrogator);
  }
  return failures;
}

}  // namespace normcheck
