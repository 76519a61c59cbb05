#include "harness/cases/suites/covering.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace normcheck {
namespace {

using Combinations = std::vector<std::vector<size_t>>;

// Gives each combination every value of one more axis.
void multiply(Combinations& combinations, size_t axis, size_t size) {
  Combinations product;
  for (std::vector<size_t>& combination : combinations) {
    for (combination[axis] = 0; combination[axis] < size; ++combination[axis]) product.push_back(combination);
  }
  combinations = std::move(product);
}

// Gives each combination the value of `axis` that meets the most values of `earlier` axes for the first time, then adds
// combinations for the pairs that are left. This is the in-parameter-order method of Lei and Tai.
void extend(Combinations& combinations, const std::vector<size_t>& sizes, const std::vector<size_t>& earlier,
            size_t axis) {
  const size_t size = sizes[axis];
  std::vector<std::vector<bool>> met(sizes.size());
  for (const size_t other : earlier) met[other].resize(sizes[other] * size);
  const auto meet = [&](const std::vector<size_t>& combination) {
    for (const size_t other : earlier) met[other][combination[other] * size + combination[axis]] = true;
  };

  size_t start = 0;
  for (std::vector<size_t>& combination : combinations) {
    std::ptrdiff_t most = -1;
    for (size_t step = 0; step < size; ++step) {
      const size_t value = (start + step) % size;
      const auto news = std::count_if(earlier.begin(), earlier.end(),
                                      [&](size_t other) { return !met[other][combination[other] * size + value]; });
      if (news > most) combination[axis] = value;
      most = std::max(most, news);
    }
    meet(combination);
    ++start;
  }
  for (const size_t other : earlier) {
    for (size_t pair = 0; pair < met[other].size(); ++pair) {
      if (met[other][pair]) continue;
      std::vector<size_t> combination = combinations[pair % combinations.size()];
      combination[other] = pair / size;
      combination[axis] = pair % size;
      meet(combination);
      combinations.push_back(std::move(combination));
    }
  }
}

}  // namespace

Combinations covering(const std::vector<size_t>& sizes, Cover cover, size_t turn) {
  std::vector<size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return sizes[a] > sizes[b]; });

  Combinations combinations = {std::vector<size_t>(sizes.size())};
  std::vector<size_t> earlier;
  for (const size_t axis : order) {
    if (cover == Cover::all || earlier.size() < (cover == Cover::pairs ? 2 : 1)) {
      multiply(combinations, axis, sizes[axis]);
    } else if (cover == Cover::pairs) {
      extend(combinations, sizes, earlier, axis);
    } else {
      // Each round of the axis starts further on, so that axes of one size do not move in step.
      for (size_t i = 0; i < combinations.size(); ++i) {
        combinations[i][axis] = (i + i / sizes[axis] * earlier.size()) % sizes[axis];
      }
    }
    earlier.push_back(axis);
  }
  if (cover == Cover::all) return combinations;
  for (std::vector<size_t>& combination : combinations) {
    for (size_t rank = 1; rank < order.size(); ++rank) {
      const size_t axis = order[rank];
      combination[axis] = (combination[axis] + turn / rank) % sizes[axis];
    }
  }
  return combinations;
}

double covering_size(std::vector<size_t> sizes, Cover cover) {
  std::sort(sizes.begin(), sizes.end(), std::greater());
  if (cover != Cover::all) sizes.resize(cover == Cover::pairs ? 2 : 1, 1);
  return std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies());
}

}  // namespace normcheck
