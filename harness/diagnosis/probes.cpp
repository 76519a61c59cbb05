#include "harness/diagnosis/probes.h"

#include <set>

#include "harness/diagnosis/shrink.h"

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

}  // namespace normcheck
