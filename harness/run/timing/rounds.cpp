#include "harness/run/timing/rounds.h"

#include <functional>

namespace normcheck {
namespace {

// The gauge reads within a tenth of its least on a free core, and 1.4 to 1.9 times that on a shared one.
constexpr double kShared = 1.2;

// One or two samples say nothing of the spread, so a wide one is assumed.
Estimate estimate_or_assume(const std::vector<double>& samples) {
  constexpr double kAssumed = 1.25;
  const Estimate found = estimate(samples);
  return samples.size() > 2 ? found : Estimate{found.median, found.low / kAssumed, found.high * kAssumed};
}

// Spoilt rounds count only where too few others are.
void drop(std::vector<Round>& rounds, const std::function<bool(const Round&)>& is_spoilt) {
  constexpr int kEnough = 6;  // for an interval
  if (std::ranges::count_if(rounds, std::not_fn(is_spoilt)) >= kEnough) std::erase_if(rounds, is_spoilt);
}

}  // namespace

Figures figures_of(std::vector<Round> rounds, double free_gauge) {
  const auto is_shared = [&](const Round& one) { return one.gauge() > kShared * free_gauge; };
  // The worst kind goes first. Even where CPU time mends the clock, the other program has left its data in the caches.
  drop(rounds, [](const Round& one) { return one.disturbance() == Disturbance::unknown; });
  drop(rounds, is_shared);
  drop(rounds, [](const Round& one) { return one.disturbance() != Disturbance::none; });

  const auto each = [&](auto figure) {
    std::vector<double> all(rounds.size());
    std::ranges::transform(rounds, all.begin(), figure);
    return all;
  };
  const auto median_of = [&](auto figure) {
    std::vector<double> known = each(figure);
    std::erase_if(known, [](double one) { return std::isnan(one); });
    return known.empty() ? kNoFigure : median(known);
  };
  Figures figures{
      .nanoseconds = estimate_or_assume(each([](const Round& one) { return one.own.nanoseconds; })),
      .copy_nanoseconds = median_of([](const Round& one) { return one.copy.nanoseconds; }),
      .cpu_nanoseconds = median_of([](const Round& one) { return one.own.cpu_nanoseconds; }),
      .gauge = median_of([](const Round& one) { return one.own.gauge.usual; }),
      .vs_copy = estimate_or_assume(each([](const Round& one) { return one.own.nanoseconds / one.copy.nanoseconds; })),
      .is_core_shared = std::ranges::any_of(rounds, is_shared)};
  if (figures.gauge > kShared * free_gauge) figures.note = "the core was shared, so it may be faster";
  const auto is_doubtful = [](const Round& one) { return one.own.disturbance == Disturbance::unknown; };
  if (4 * std::ranges::count_if(rounds, is_doubtful) > 3 * std::ssize(rounds)) {
    // The rounds may agree with each other, and all be too long.
    figures.nanoseconds.low /= 2;
    figures.vs_copy.low /= 2;
    figures.note = "preempted, so it may be faster";
  }
  return figures;
}

}  // namespace normcheck
