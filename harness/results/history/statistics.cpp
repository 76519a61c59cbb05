#include "harness/results/history/statistics.h"

#include <cmath>

#include "harness/run/timing/estimate.h"

namespace normcheck {
namespace {

constexpr double kLeastChance = 1e-4;
constexpr double kGap = 1.02;  // between two intervals that lie apart

// A spreadsheet turns a digest that looks like a number into a shorter one.
bool is_digest(std::string_view text) {
  return text.size() == 16 &&
         std::ranges::all_of(text, [](unsigned char letter) { return std::isxdigit(letter) != 0; });
}

bool lie_close(double a, double b) { return a == b || !(std::abs(a - b) > 0.01 * std::min(a, b)); }

// Scores under two contracts, or two versions of the bounds, have different units.
std::pair<double, double> errors_of(const Pair<AccuracyRow>& pair) {
  if (pair.before->scores_like(*pair.after)) return {pair.before->score, pair.after->score};
  return {pair.before->max_abs, pair.after->max_abs};
}

double bounded_growth(double before, double after) {
  const double floor = std::max(before, after) / 10;
  return floor > 0 && std::isfinite(floor) ? std::log((after + floor) / (before + floor)) : 0;
}

// A reordered sum moves errors both ways, about as many up as down. A loss moves them up.
bool rises(std::span<const std::pair<double, double>> errors) {
  constexpr int kLopsided = 5;
  // The larger factor finds a loss in a few cases while the rest are only shuffled.
  return std::ranges::any_of(std::array{1.5, 4.0}, [&](double factor) {
    const auto up = std::ranges::count_if(errors, [&](auto error) { return error.second > factor * error.first; });
    const auto down = std::ranges::count_if(errors, [&](auto error) { return error.first > factor * error.second; });
    return up >= kLopsided * down && chance_of(up, up + down) < kLeastChance;
  });
}

// Too few cases for a count can still be plain. A leap is a loss of three bits or more, to several ulps. Either all
// leap, or three do and end far beyond the worst that there was, which a reordering does not bring about.
bool leaps(std::span<const Pair<AccuracyRow>> pairs, bool backwards) {
  std::vector<double> landings;
  double worst_before = 0;
  for (Pair<AccuracyRow> pair : pairs) {
    if (backwards) std::swap(pair.before, pair.after);
    const auto [before, after] = errors_of(pair);
    worst_before = std::max(worst_before, before);
    if (pair.after->max_abs > 8 * pair.before->max_abs && pair.after->max_ulp > 8) landings.push_back(after);
  }
  return landings.size() == pairs.size() ||
         std::ranges::count_if(landings, [&](double error) { return error > 4 * worst_before; }) >= 3;
}

// Cases that differ only in their options have the same x, and the same luck. The one that moved most speaks for them.
std::vector<Pair<AccuracyRow>> one_for_each_input(std::span<const Pair<AccuracyRow>> pairs) {
  struct Vote {
    std::tuple<int64_t, int64_t, size_t> input;
    double moved;
    Pair<AccuracyRow> pair;
  };
  std::vector<Vote> votes;
  votes.reserve(pairs.size());
  for (const Pair<AccuracyRow>& pair : pairs) {
    const AccuracyRow& row = *pair.after;
    const std::hash<std::string_view> hash;
    const size_t drawn = 3 * hash(row.inputs) + hash(row.id.substr(row.id.rfind('/') + 1));  // the seed comes last
    votes.push_back({{row.rows, row.cols, drawn}, std::abs(error_growth(pair)), pair});
  }
  std::ranges::stable_sort(votes, {}, [](const Vote& vote) { return std::pair(vote.input, -vote.moved); });
  std::vector<Pair<AccuracyRow>> chosen;
  for (size_t i = 0; i < votes.size(); ++i) {
    if (i == 0 || votes[i].input != votes[i - 1].input) chosen.push_back(votes[i].pair);
  }
  return chosen;
}

// A file from elsewhere may lack the ratio's own interval.
Estimate ratio_of(const SpeedRow& row) {
  if (!std::isnan(row.vs_copy.low + row.vs_copy.high)) return row.vs_copy;
  const double per_nanosecond = row.vs_copy.median / row.ns.median;
  return {row.vs_copy.median, row.ns.low * per_nanosecond, row.ns.high * per_nanosecond};
}

// The most by which a sibling on the core can have changed the time. It slows a kernel more than it slows the copy.
double sharing(const Pair<SpeedRow>& pair) {
  constexpr double kSteady = 1.05;
  const double factor = pair.after->gauge / pair.before->gauge;
  return factor > kSteady || factor < 1 / kSteady ? factor : 1;
}

double time_factor(const Pair<SpeedRow>& pair) { return pair.after->ns.median / pair.before->ns.median; }

}  // namespace

bool has_other_bits(const Pair<AccuracyRow>& pair) {
  const auto [before, after] = pair;
  if (before->digest == after->digest) return false;
  if (is_digest(before->digest) && is_digest(after->digest)) return true;
  return !lie_close(before->max_abs, after->max_abs) || !lie_close(before->max_ulp, after->max_ulp);
}

double error_growth(const Pair<AccuracyRow>& pair) { return std::apply(bounded_growth, errors_of(pair)); }

Trend error_trend(std::span<const Pair<AccuracyRow>> all) {
  const std::vector<Pair<AccuracyRow>> pairs = one_for_each_input(all);
  std::vector<std::pair<double, double>> errors(pairs.size());
  std::ranges::transform(pairs, errors.begin(), errors_of);
  if (rises(errors) || leaps(pairs, false)) return Trend::up;
  for (auto& [before, after] : errors) std::swap(before, after);
  return rises(errors) || leaps(pairs, true) ? Trend::down : Trend::none;
}

SpeedJudge::SpeedJudge(std::span<const Pair<SpeedRow>> pairs) {
  std::vector<double> factors;
  for (const auto [before, after] : pairs)
    factors.push_back(after->ns.median / after->vs_copy.median / (before->ns.median / before->vs_copy.median));
  if (factors.empty()) return;
  // Among few cases, one whose copy met a busy neighbour must not pass for a slower machine.
  const Estimate factor = estimate(factors);
  machine_ = std::clamp(1.0, factor.low, factor.high);
}

// A case's own copy may have had a lucky spell, and so may all the copies of the run: memory can get faster by a
// quarter while arithmetic stays as it was. So the time must have moved too, and the least of the three changes counts.
double SpeedJudge::growth(const Pair<SpeedRow>& pair) const {
  const double time = time_factor(pair);
  const auto [least, most] =
      std::minmax({time, time / machine_, pair.after->vs_copy.median / pair.before->vs_copy.median});
  return std::log(std::clamp(1.0, least, most));
}

bool SpeedJudge::lie_apart(const Pair<SpeedRow>& pair, Trend trend) const {
  const auto [before, after] = pair;
  const auto apart = [&](const Estimate& old, const Estimate& now, double unit) {
    return trend == Trend::up ? now.low > old.high * unit * kGap : now.high * kGap < old.low * unit;
  };
  return apart(ratio_of(*before), ratio_of(*after), 1) && apart(before->ns, after->ns, machine_) &&
         apart(before->ns, after->ns, 1) && apart(before->ns, after->ns, sharing(pair));
}

double SpeedJudge::least_visible(const Pair<SpeedRow>& pair) const {
  const auto reach = [](const Estimate& old, const Estimate& now) {
    return old.high / old.median * now.median / now.low;
  };
  const double widest =
      std::max(reach(pair.before->ns, pair.after->ns), reach(ratio_of(*pair.before), ratio_of(*pair.after)));
  return std::max(kLeastSlowdown, kGap * widest) * std::max(sharing(pair), 1.0) /
         std::min({machine_, sharing(pair), 1.0});
}

double SpeedJudge::most_possible(const Pair<SpeedRow>& pair) const {
  return pair.after->ns.high / pair.before->ns.low / std::min({machine_, sharing(pair), 1.0});
}

std::vector<Pair<SpeedRow>> SpeedJudge::moved(std::span<const Pair<SpeedRow>> pairs, Trend trend) const {
  const double least = std::log(kLeastSlowdown);
  const double sign = trend == Trend::up ? 1 : -1;
  std::vector<Pair<SpeedRow>> far;
  std::vector<Pair<SpeedRow>> apart;
  for (const Pair<SpeedRow>& pair : pairs) {
    if (sign * growth(pair) < least || sign * std::log(time_factor(pair) / sharing(pair)) < least) continue;
    far.push_back(pair);
    if (lie_apart(pair, trend)) apart.push_back(pair);
  }
  const bool most_moved = chance_of(std::ssize(far), std::ssize(pairs)) < kLeastChance;
  return most_moved ? far : apart;
}

}  // namespace normcheck
