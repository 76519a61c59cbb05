// When a difference between two runs is more than chance.
#pragma once

#include <span>

#include "harness/results/saved_run.h"

namespace normcheck {

template <class Row>
struct Pair {
  const Row* before;
  const Row* after;
};

// Each row of either run once, with its like in the other, or with null.
template <class Row, class Visit>
void for_each_pair(const std::vector<Row>& before, const std::vector<Row>& after, Visit visit) {
  auto a = before.begin();
  auto b = after.begin();
  while (a != before.end() || b != after.end()) {
    const bool takes_a = b == after.end() || (a != before.end() && key_of(*a) <= key_of(*b));
    const bool takes_b = a == before.end() || (b != after.end() && key_of(*b) <= key_of(*a));
    visit(Pair<Row>{takes_a ? &*a++ : nullptr, takes_b ? &*b++ : nullptr});
  }
}

enum class Trend { down, none, up };

bool has_other_bits(const Pair<AccuracyRow>& pair);
// The logarithm of the factor by which the error has grown. It is within log 11 of zero, so no one case outweighs many.
double error_growth(const Pair<AccuracyRow>& pair);
// Of results of one kernel, operator, dtype and output whose bits have changed.
Trend error_trend(std::span<const Pair<AccuracyRow>> all);

inline constexpr double kLeastSlowdown = 1.1;  // that counts

// Tells a change in a kernel's speed from one in the machine's.
class SpeedJudge {
 public:
  // From all that both runs timed.
  explicit SpeedJudge(std::span<const Pair<SpeedRow>> pairs);

  // The logarithm of the factor by which the time has grown.
  [[nodiscard]] double growth(const Pair<SpeedRow>& pair) const;
  // Of the timings of one kernel, operator and dtype: those that have moved this way, if that is more than chance.
  [[nodiscard]] std::vector<Pair<SpeedRow>> moved(std::span<const Pair<SpeedRow>> pairs, Trend trend) const;
  // The least factor by which the later time would have had to exceed the earlier to count as slower.
  [[nodiscard]] double least_visible(const Pair<SpeedRow>& pair) const;
  // The largest factor that the two intervals allow. A faster machine or a freer core could hide more.
  [[nodiscard]] double most_possible(const Pair<SpeedRow>& pair) const;

 private:
  [[nodiscard]] bool lie_apart(const Pair<SpeedRow>& pair, Trend trend) const;

  double machine_ = 1;  // by how much the copies' times have grown
};

}  // namespace normcheck
