#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace normcheck {

struct Estimate {
  double median = 0;
  double low = 0;
  double high = 0;
};

inline double median(std::vector<double> samples) {
  const auto middle = samples.begin() + std::ssize(samples) / 2;
  std::ranges::nth_element(samples, middle);
  return samples.size() % 2 == 1 ? *middle : (*std::max_element(samples.begin(), middle) + *middle) / 2;
}

// The median, between the two samples that hold the true one with a chance of 95% or more, whatever the distribution.
// Fewer than six samples cannot reach that, and give their whole range.
inline Estimate estimate(std::vector<double> samples) {
  std::sort(samples.begin(), samples.end());
  const size_t n = samples.size();
  // The number of samples below the true median is binomial. Leave out as many at each end as 2.5% allows.
  size_t left_out = 0;
  double term = std::ldexp(1, -static_cast<int>(n));
  for (double tail = term;; ++left_out) {
    term *= static_cast<double>(n - left_out) / static_cast<double>(left_out + 1);
    tail += term;
    if (tail > 0.025) break;
  }
  return {median(samples), samples[left_out], samples[n - 1 - left_out]};
}

}  // namespace normcheck
