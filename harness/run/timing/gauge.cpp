#include "harness/run/timing/gauge.h"

#include <algorithm>
#include <chrono>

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

double ticks_of(void (*burst)()) {
  const auto start = std::chrono::steady_clock::now();
  burst();
  return static_cast<double>((std::chrono::steady_clock::now() - start).count());
}

}  // namespace

Gauge read_gauge() {
  std::vector<double> bursts(kBursts);
  double unit = std::numeric_limits<double>::infinity();
  for (double& burst : bursts) {
    burst = ticks_of(do_nothing);
    unit = std::min(unit, ticks_of(multiply));
  }
  const double least = std::ranges::min(bursts);
  if (unit == 0 || least == 0) return {};  // the clock is too coarse
  return {median(bursts) / unit, least / unit};
}

}  // namespace normcheck
