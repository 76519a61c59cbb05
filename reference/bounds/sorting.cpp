// The order of a line of elements, which a kernel may have otherwise where they are within their errors of a tie.
#include <numeric>
#include <ranges>

#include "reference/bounds/lines.h"
#include "reference/bounds/noise.h"

namespace normcheck::formula {
namespace {

using Places = std::vector<int64_t>;

// A line turned so that what comes first is largest. As in PyTorch, a NaN is larger than any number.
class Keys {
 public:
  explicit Keys(const Line& line)
      : line_(line), ranking_(line.site.node.as<Axes>().ranking), sign_(ranking_.is_ascending ? -1 : 1) {}

  [[nodiscard]] double value(int64_t i) const { return sign_ * (is_nan(i) ? kInfinity : line_.x[kValue][i]); }
  [[nodiscard]] double low(int64_t i) const { return sign_ > 0 && may_be_masked(i) ? -kInfinity : value(i) - error(i); }
  [[nodiscard]] double high(int64_t i) const { return sign_ < 0 && may_be_masked(i) ? kInfinity : value(i) + error(i); }

  [[nodiscard]] bool comes_before(int64_t a, int64_t b) const {
    const auto key = [&](int64_t i) { return std::tuple(value(i), is_nan(i) ? sign_ : 0, -i); };
    return key(a) > key(b);
  }

  // All places, of which the first so many are in order.
  [[nodiscard]] Places in_order(int64_t count) const {
    Places places(line_.length);
    std::iota(places.begin(), places.end(), 0);
    const auto is_before = std::bind_front(&Keys::comes_before, this);
    if (count < line_.length) std::ranges::nth_element(places, places.begin() + count, is_before);
    std::sort(places.begin(), places.begin() + count, is_before);
    return places;
  }

  // Whether a sound kernel may give the first of these places.
  [[nodiscard]] bool admit(const Places& places) const {
    double least = kInfinity;
    for (int64_t rank = 0; rank < std::ssize(places); ++rank) {
      const bool is_chosen = rank < line_.results;
      if ((ranking_.is_sorted || !is_chosen) && low(places[rank]) > least) return false;
      if (rank > 0 && is_chosen && stay_in_order(places[rank], places[rank - 1])) return false;
      if (is_chosen) least = std::min(least, high(places[rank]));
    }
    return true;
  }

  // For places that are in order: where each run of those starts that may change places, and at last the end.
  [[nodiscard]] Places runs_of_ties(std::span<const int64_t> places) const {
    std::vector<double> later(places.size() + 1, -kInfinity);
    for (size_t i = places.size(); i-- > 0;) later[i] = std::max(later[i + 1], high(places[i]));
    Places starts = {0};
    double least = kInfinity;
    for (size_t i = 1; i <= places.size(); ++i) {
      least = std::min(least, low(places[i - 1]));
      const bool is_apart =
          i == places.size() || least > later[i] || (least == later[i] && stay_in_order(places[i - 1], places[i]));
      if (is_apart) starts.push_back(static_cast<int64_t>(i));
    }
    return starts;
  }

 private:
  [[nodiscard]] bool is_nan(int64_t i) const { return std::isnan(line_.x[kValue][i]); }

  [[nodiscard]] double error(int64_t i) const {
    const double worst = line_.stage == Stage::exact ? 0 : line_.x.error_at(i);
    if (line_.stage == Stage::screen && worst > 0)
      return std::min(worst, kScreenReach * std::sqrt(line_.x[kVariance][i]));
    return is_finite(worst) ? worst : 0;
  }

  [[nodiscard]] bool may_be_masked(int64_t i) const {
    return line_.stage == Stage::simulation && line_.x.may_be_minus_infinity_at(i);
  }

  [[nodiscard]] bool stay_in_order(int64_t a, int64_t b) const {
    return ranking_.is_stable && a < b && value(a) == value(b) && error(a) == 0 && error(b) == 0;
  }

  const Line& line_;
  const Ranking& ranking_;
  double sign_;
};

bool is_given(const Line& line, int64_t rank) { return line.second.planes > 0 && line.second[kValue][rank] >= 0; }

// The kernel's places where it gives them, and the others as they were. Empty if it names one twice, or one that is
// none.
Places with_given(const Line& line, const Places& places) {
  std::vector<bool> is_taken(line.length);
  Places all(line.length, -1);
  for (int64_t rank = 0; rank < line.results; ++rank) {
    if (!is_given(line, rank)) continue;
    all[rank] = static_cast<int64_t>(line.second[kValue][rank]);
    if (all[rank] >= line.length || is_taken[all[rank]]) return {};
    is_taken[all[rank]] = true;
  }
  auto next = places.begin();
  for (int64_t& place : all) {
    for (; place < 0; ++next) place = is_taken[*next] ? -1 : *next;
  }
  return all;
}

// Puts in order those that may be among the first, and gives their runs of ties.
Places find_ties(const Line& line, const Keys& keys, Places& places) {
  double floor = kInfinity;
  for (int64_t rank = 0; rank < line.results; ++rank) floor = std::min(floor, keys.low(places[rank]));
  const auto rest = places.begin() + line.results;
  const auto end = std::partition(rest, places.end(), [&](int64_t i) { return keys.high(i) >= floor; });
  std::sort(rest, end, std::bind_front(&Keys::comes_before, &keys));
  return keys.runs_of_ties({places.begin(), end});
}

Places turned(Places places, const Places& starts, int turn) {
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    const auto [first, end] = std::pair(places.begin() + starts[i], places.begin() + starts[i + 1]);
    turn == 1 ? std::reverse(first, end) : void(std::rotate(first, turn == 2 ? first + 1 : end - 1, end));
  }
  return places;
}

void widen_over_ties(const Line& line, const Places& places, const Places& starts, Run result) {
  for (size_t i = 0; i + 1 < starts.size(); ++i) {
    const auto [least, most] = std::minmax_element(places.begin() + starts[i], places.begin() + starts[i + 1]);
    for (int64_t rank = starts[i]; rank < std::min(starts[i + 1], line.results); ++rank) {
      const double place = result[kValue][rank];
      if (!is_given(line, rank))
        result[kWorst][rank] = std::max(place - static_cast<double>(*least), static_cast<double>(*most) - place);
    }
  }
}

// Kernels differ in where a NaN goes.
void settle_states(const Line& line, Run result) {
  bool is_open = false;
  bool is_reached = false;
  for (int64_t i = 0; i < line.length; ++i) {
    is_open = is_open || std::isnan(line.x[kValue][i] + line.x.error_at(i));
    is_reached = is_reached || line.x.state_at(i) >= kReached || std::isnan(line.x[kValue][i]);
  }
  if (is_open) std::fill_n(result[kWorst], line.results, kNaN);
  if (is_reached) std::fill_n(result[kState], line.results, kReached);
}

}  // namespace

void take_order(const Line& line, Run result) {
  const Ranking& ranking = line.site.node.as<Axes>().ranking;
  clear_errors(result, line.results);
  if (line.results == 1 && !ranking.is_ascending && line.stage == Stage::screen && ranking.turn <= 0) {
    *result[kValue] = static_cast<double>(place_of_maximum(line.x[kValue], line.length));
    if (!is_given(line, 0) || *line.second[kValue] == *result[kValue]) return;
  }
  const Keys keys(line);
  Places places = keys.in_order(line.results);
  const Places starts = line.stage == Stage::simulation || ranking.turn > 0 ? find_ties(line, keys, places) : Places();
  Places chosen = places;
  const auto try_out = [&](Places other) {
    if (other.empty() || !keys.admit(other)) return false;
    chosen = std::move(other);
    return true;
  };
  if (ranking.turn > 0) try_out(turned(places, starts, ranking.turn));
  // Under turns, each place of a wrong order might fit one of them.
  if (line.second.planes > 0 && !try_out(with_given(line, chosen))) chosen = places;
  std::copy_n(chosen.begin(), line.results, result[kValue]);
  if (line.stage != Stage::simulation) return;
  if (ranking.turn < 0) widen_over_ties(line, places, starts, result);
  settle_states(line, result);
  add_noise(result, line.results, {result[kWorst], result[kValue]}, line.site.node.index, line.place);
}

// Whichever element comes to a rank, it lies between the ends of the intervals that have that rank.
void take_ranked(const Line& line, Run result) {
  for (int plane = 0; plane < result.planes; ++plane) {
    for (int64_t rank = 0; rank < line.results; ++rank)
      result[plane][rank] = plane < line.x.planes ? line.x[plane][static_cast<int64_t>(line.second[kValue][rank])] : 0;
  }
  if (line.stage != Stage::simulation) return;
  const Keys keys(line);
  std::array<std::vector<double>, 2> ends;
  for (int64_t i = 0; i < line.length; ++i) {
    ends[0].push_back(keys.low(i));
    ends[1].push_back(keys.high(i));
  }
  for (std::vector<double>& all : ends) std::ranges::partial_sort(all, all.begin() + line.results, std::greater());
  std::vector<double> widths(line.results);
  for (int64_t rank = 0; rank < line.results; ++rank) {
    const double value = keys.value(static_cast<int64_t>(line.second[kValue][rank]));
    if (line.second.error_at(rank) > 0 && is_finite(value))
      result[kWorst][rank] = widths[rank] = std::max(value - ends[0][rank], ends[1][rank] - value);
  }
  settle_states(line, result);
  add_noise(result, line.results, {widths.data(), result[kValue]}, line.site.node.index, line.place);
}

}  // namespace normcheck::formula
