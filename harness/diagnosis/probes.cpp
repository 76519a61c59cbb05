#include "harness/diagnosis/probes.h"

#include <set>

#include "harness/cases/fitter.h"
#include "harness/cases/suites/fresh_cases.h"
#include "harness/diagnosis/shrink.h"
#include "reference/language/formula.h"
#include "support/input_error.h"

namespace normcheck {

constexpr int64_t kCheap = 1 << 15;  // elements

Cases probes_among(Cases cases, size_t most) {
  std::sort(cases.begin(), cases.end(), is_smaller);
  const size_t cheap =
      std::count_if(cases.begin(), cases.end(), [](const Case* one) { return one->elements() <= kCheap; });
  Cases probes(std::min(std::clamp<size_t>(cheap, 1, most), cases.size()));
  for (size_t i = 0; i < probes.size(); ++i)
    probes[i] = cases[i * (std::max<size_t>(cheap, 1) - 1) / std::max<size_t>(probes.size() - 1, 1)];
  return probes;
}

Cases of_like_size(Cases cases, const Cases& failed) {
  for (const auto size : {&Problem::rows, &Problem::cols}) {
    const auto size_of = [&](const Case* one) { return (one->problem().*size)(); };
    const auto range = std::ranges::minmax(failed, {}, size_of);
    std::erase_if(cases, [&](const Case* one) {
      return size_of(one) < size_of(range.min) || size_of(one) > size_of(range.max) || one->elements() > kCheap;
    });
  }
  return cases;
}

Cases controls_among(Cases cases) {
  std::sort(cases.begin(), cases.end(), is_smaller);
  std::set<std::string> kinds;
  std::erase_if(cases, [&](const Case* one) {
    return one->problem().cols() < 7 || one->problem().rows() == 0 || one->elements() > 4096 ||
           !kinds.insert(one->inputs().text()).second;
  });
  return cases;
}

std::optional<Case> usual_case(const Case& model, const KernelInfo& kernel) try {
  constexpr double kAffordable = 1 << 22;
  const Problem& problem = model.problem();
  const Operator& op = problem.op();
  Settings plain;
  for (const Option& option : op.options) {
    if (option.is_layout && problem.sets(option.name) && option.kind == Option::Kind::integer)
      plain[option.name] = to_text(std::min(problem.number(option.name), 64.0));
  }
  const Shape matrix = op.lines->mentions("log_softmax") ? Shape{32, 32000} : Shape{128, 4096};  // a vocabulary is wide
  // Of more than two dimensions, none is as long as a row.
  Shape sizes = op.dimensions.size() <= 2 ? matrix : Shape(op.dimensions.size(), op.dimensions.size() == 3 ? 128 : 32);
  sizes.erase(sizes.begin(), sizes.end() - std::ssize(op.dimensions));
  if (sizes.size() > 2) sizes.front() = 8;
  for (int64_t* most = &sizes.front(); cost_of(problem.resized(sizes, plain)) > kAffordable && *most > 1;) {
    *most /= 2;
    if (*most <= 8) most = &*std::ranges::max_element(sizes);
  }
  const Case test_case(problem.resized(sizes, plain), InputKind::parse(op.takes_masks ? "spread=3" : "normal"), 1);
  return Fitter(op, kernel.declared, share_inputs(kernel.weights)).fit(test_case);
} catch (const InputError&) {
  return std::nullopt;  // a formula cannot have these sizes together
}

}  // namespace normcheck
