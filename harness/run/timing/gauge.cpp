#include "harness/run/timing/gauge.h"

#include <algorithm>

#include "harness/run/timing/stopwatch.h"

namespace normcheck {
namespace {

// Each burst is under a microsecond, so that some fall into the pauses of even the busiest sibling.
constexpr int kSteps = 250;
constexpr int kBursts = 33;

// Saved runs hold these figures, so neither the compiler nor the place of the loops may change them.
[[gnu::noinline, gnu::aligned(64)]] void do_nothing() {
  for (int step = 0; step < kSteps; ++step) asm volatile(".rept 64\nnop\n.endr");
}

[[gnu::noinline, gnu::aligned(64)]] void multiply() {
  uint64_t product = 3;
  for (int step = 0; step < 4 * kSteps; ++step) {
    product *= product;
    asm volatile("" : "+r"(product));
  }
}

}  // namespace

Gauge read_gauge() {
  std::vector<double> bursts(kBursts);
  double unit = std::numeric_limits<double>::infinity();
  for (double& burst : bursts) {
    burst = seconds_of(do_nothing);
    unit = std::min(unit, seconds_of(multiply));
  }
  const double least = std::ranges::min(bursts);
  if (unit == 0 || least == 0) return {};  // the clock is too coarse
  return {median(bursts) / unit, least / unit};
}

}  // namespace normcheck
