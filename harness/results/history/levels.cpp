#include "harness/results/history/levels.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "harness/run/timing/estimate.h"

namespace normcheck {
namespace {

constexpr size_t kShortestDrift = 5;  // values

// Least squares of y against x.
struct Sums {
  void add(double at, double value) {
    n += 1;
    x += at;
    y += value;
    xx += at * at;
    xy += at * value;
    yy += value * value;
  }
  [[nodiscard]] double slope() const { return (xy - x * y / n) / (xx - x * x / n); }
  [[nodiscard]] double squares_off_level() const { return yy - y * y / n; }
  [[nodiscard]] double gain_of_slope() const { return slope() * (xy - x * y / n); }

  double n = 0, x = 0, y = 0, xx = 0, xy = 0, yy = 0;
};

// The last stretch of the best fit to the values before some end.
struct Stretch {
  double cost = 0;  // of that whole fit
  size_t start = 0;
  double intercept = 0;
  double slope = 0;
};

// Each stretch and each slope must save so many variances. Noise alone gains about 2 ln n at the best place, and a run
// has hundreds of series.
std::vector<Stretch> best_fits(const std::vector<double>& values, double noise) {
  const double of_stretch = (16 + 3 * std::log(static_cast<double>(values.size()))) * noise * noise;
  const double of_slope = 0.6 * of_stretch;
  std::vector<Stretch> best(values.size() + 1);
  for (size_t end = 1; end <= values.size(); ++end) {
    best[end].cost = HUGE_VAL;
    Sums sums;
    for (size_t start = end; start-- > 0;) {
      sums.add(static_cast<double>(start), values[start]);
      const bool slopes = end - start >= kShortestDrift && sums.gain_of_slope() > of_slope;
      const double cost =
          best[start].cost + of_stretch + sums.squares_off_level() - (slopes ? sums.gain_of_slope() - of_slope : 0);
      const double slope = slopes ? sums.slope() : 0;
      if (cost < best[end].cost) best[end] = {cost, start, (sums.y - slope * sums.x) / sums.n, slope};
    }
  }
  return best;
}

// Where the values fall into two groups that lie clearly apart: the noise within those. Infinite if they do not.
double noise_within_levels(std::vector<double> values) {
  constexpr size_t kFewest = 3;
  constexpr double kClearly = 5;  // standard deviations
  if (values.size() < 2 * kFewest) return HUGE_VAL;
  std::ranges::sort(values);
  const auto gap_before = [&](size_t i) { return values[i] - values[i - 1]; };
  size_t first_high = kFewest;
  for (size_t i = kFewest; i + kFewest <= values.size(); ++i)
    first_high = gap_before(i) > gap_before(first_high) ? i : first_high;
  std::array<Sums, 2> groups;
  for (size_t i = 0; i < values.size(); ++i) groups[i < first_high ? 0 : 1].add(0, values[i]);
  const double squares = std::max(groups[0].squares_off_level() + groups[1].squares_off_level(), 0.0);
  const double noise = std::sqrt(squares / static_cast<double>(values.size() - 2));
  return gap_before(first_high) > kClearly * noise ? noise : HUGE_VAL;
}

// The largest change within [first, last], over the fewest values.
std::optional<Move> drift_in(const std::vector<double>& fitted, size_t first, size_t last, double least,
                             double least_step) {
  Move largest{0, 0, 0};
  for (size_t span = 1; span <= last - first; ++span) {
    for (size_t from = first; from + span <= last; ++from) {
      const double size = fitted[from + span] - fitted[from];
      if (std::abs(size) > std::abs(largest.size)) largest = {from, from + span, size};
    }
  }
  const bool counts = std::abs(largest.size) >= (largest.to - largest.from + 1 >= kShortestDrift ? least : least_step);
  return counts ? std::optional(largest) : std::nullopt;
}

}  // namespace

double noise_in(const std::vector<double>& values) {
  if (values.size() < 2) return 0;
  std::vector<double> steps(values.size() - 1);
  for (size_t i = 0; i < steps.size(); ++i) steps[i] = values[i + 1] - values[i];
  const double usual = median(steps);
  for (double& step : steps) step = std::abs(step - usual);
  const double by_steps = median(steps) / 0.954;  // the median distance between two standard normal values
  // Where the level changes on many nights, as with a regression that comes and goes, the steps overstate the noise.
  return std::min(by_steps, noise_within_levels(values));
}

Levels find_levels(const std::vector<double>& values, double noise, double least_step, double least_drift) {
  const std::vector<Stretch> best = best_fits(values, noise);
  Levels levels{std::vector<double>(values.size())};
  for (size_t end = values.size(); end > 0; end = best[end].start) {
    for (size_t i = best[end].start; i < end; ++i)
      levels.fitted[i] = best[end].intercept + best[end].slope * static_cast<double>(i);
  }
  for (size_t first = 0, next = 1; next <= values.size(); ++next) {
    const double jump = next < values.size() ? levels.fitted[next] - levels.fitted[next - 1] : 0;
    if (next < values.size() && std::abs(jump) < least_step) continue;
    if (const std::optional<Move> drift = drift_in(levels.fitted, first, next - 1, least_drift, least_step))
      levels.moves.push_back(*drift);
    if (next < values.size()) levels.moves.push_back({next - 1, next, jump});
    first = next;
  }
  return levels;
}

}  // namespace normcheck
