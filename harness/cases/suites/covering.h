#pragma once

#include <cstddef>
#include <vector>

namespace normcheck {

enum class Cover {
  all,    // every combination
  pairs,  // every pair of values from two axes
  each,   // every value
};

// Combinations, each an index for every axis. Another `turn` gives another set that covers as much.
std::vector<std::vector<size_t>> covering(const std::vector<size_t>& sizes, Cover cover, size_t turn);

// How many there will be, at the least.
double covering_size(std::vector<size_t> sizes, Cover cover);

}  // namespace normcheck
