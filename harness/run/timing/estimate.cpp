#include "harness/run/timing/estimate.h"

#include <algorithm>
#include <boost/math/distributions/binomial.hpp>

namespace normcheck {

double median(std::vector<double> samples) {
  const auto middle = samples.begin() + std::ssize(samples) / 2;
  std::ranges::nth_element(samples, middle);
  return samples.size() % 2 == 1 ? *middle : (*std::max_element(samples.begin(), middle) + *middle) / 2;
}

double chance_of(int64_t heads, int64_t tosses) {
  return cdf(boost::math::binomial(static_cast<double>(tosses)), static_cast<double>(tosses - heads));
}

// The number of samples below the true median is binomial. As many are left out at each end as 2.5% allows.
Estimate estimate(std::vector<double> samples) {
  std::ranges::sort(samples);
  const int64_t n = std::ssize(samples);
  int64_t left_out = 0;
  while (chance_of(n - left_out - 1, n) <= 0.025) ++left_out;
  return {median(samples), samples[left_out], samples[n - 1 - left_out]};
}

}  // namespace normcheck
