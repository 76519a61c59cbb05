#include "harness/results/history/trend.h"

#include <cmath>
#include <utility>

#include "harness/results/history/levels.h"
#include "harness/results/history/night_files.h"
#include "harness/results/history/statistics.h"

namespace normcheck {
namespace {

constexpr size_t kMostNights = 400;
// A time that one night alone has may be the machine's, unless it is off by this much.
constexpr double kBeyondLuck = 1.5;

std::vector<double> logarithms(const Series& series, double Measurement::*figure) {
  std::vector<double> logs(series.measurements.size());
  std::ranges::transform(series.measurements, logs.begin(),
                         [&](const Measurement& one) { return std::log(one.*figure); });
  return logs;
}

// A few nights cannot tell noise from change, so their own intervals limit it.
double noise_of(const Series& series, const std::vector<double>& logs) {
  const bool is_time = series.measure.is_time();
  const double most = logs.size() >= 8 ? HUGE_VAL : is_time ? std::max(series.measurements.back().spread, 0.04) : 0.01;
  return std::clamp(noise_in(logs), is_time ? 0.01 : 0.003, most);
}

// The last night has no second neighbour yet, and stays.
void drop_lucky_nights(std::vector<double>& logs, double noise) {
  for (size_t i = 0; logs.size() > 2 && i + 1 < logs.size(); ++i) {
    const size_t middle = std::max<size_t>(i, 1);
    const double usual = median({logs[middle - 1], logs[middle], logs[middle + 1]});
    if (const double off = std::abs(logs[i] - usual); off > 3 * noise && off < std::log(kBeyondLuck)) logs[i] = usual;
  }
}

// A reordered sum moves the mean error of n cases by about 1 / sqrt(n).
double least_step(const Series& series) {
  if (series.measure.is_time()) return series.measure.part.empty() ? kLeastSlowdown : 2 * kLeastSlowdown - 1;
  return 1 + std::max(0.2, 1 / std::sqrt(static_cast<double>(series.measurements.back().cases)));
}

// Whether other figures of the same nights have gone at least half as far, between its neighbouring moves.
bool is_borne_out(const std::vector<Move>& moves, size_t index, const std::vector<double>& logs) {
  const Move& move = moves[index];
  const size_t inside = (move.to - move.from) / 6;  // a drift's ends are taken from a few nights within it
  const size_t first = index == 0 ? 0 : moves[index - 1].to;
  const size_t last = index + 1 == moves.size() ? logs.size() - 1 : moves[index + 1].from;
  const auto middle_of = [&](size_t from, size_t to) { return median({&logs[from], &logs[to] + 1}); };
  return (middle_of(move.to - inside, last) - middle_of(first, move.from + inside)) / move.size >= 0.5;
}

// A time must move both in itself and against the copy. The steadier of the two is fitted.
Levels levels_of(const Series& series) {
  std::vector<double> logs = logarithms(series, &Measurement::value);
  std::vector<double> others = logarithms(series, &Measurement::vs_copy);
  const bool is_time = series.measure.is_time();
  if (is_time && noise_in(others) < noise_in(logs)) std::swap(logs, others);
  const double noise = noise_of(series, logs);
  if (is_time) drop_lucky_nights(logs, noise);
  Levels levels = find_levels(logs, noise, std::log(least_step(series)), std::log(kLeastDrift));
  std::vector<Move> kept;
  for (size_t i = 0; i < levels.moves.size(); ++i) {
    if (!is_time || is_borne_out(levels.moves, i, others)) kept.push_back(levels.moves[i]);
  }
  levels.moves = std::move(kept);
  return levels;
}

std::string_view excuse_for(const Move& move, const Series& series, const std::vector<double>& fitted, size_t accepted,
                            size_t last_night) {
  if (series.nights.back() != last_night) return "the last night has other cases or bounds, or another machine";
  size_t start = move.from;
  while (start < move.to && series.nights[start + 1] <= accepted) ++start;
  if (start > move.from && fitted[move.to] - fitted[start] < std::log(kLeastDrift)) return "the baseline has it";
  // If it has come back since, the later move answers for that.
  const double left = *std::min_element(&fitted[move.to], &fitted.back() + 1) - fitted[start];
  if (left < std::min((fitted[move.to] - fitted[start]) / 2, std::log(least_step(series)))) return "it has been undone";
  const bool is_new = series.measure.is_time() && move.from + 2 == fitted.size();
  return is_new && move.size < std::log(kBeyondLuck) ? "one night cannot settle it" : "";
}

void add_shifts(const History& history, size_t index, size_t accepted, std::vector<Shift>& shifts) {
  const Series& series = history.series[index];
  const Levels levels = levels_of(series);
  const Move* gain = nullptr;
  for (const Move& move : levels.moves) {
    Shift shift{index, series.nights[move.from], series.nights[move.to], std::exp(move.size), move.to > move.from + 1};
    if (move.size > 0) {
      if (gain != nullptr) shift.gives_back = series.nights[gain->to];
      shift.excuse = excuse_for(move, series, levels.fitted, accepted, history.nights.size() - 1);
      shift.is_worse = shift.excuse.empty();
    }
    // To come back from a loss is no gain.
    const bool is_best =
        levels.fitted[move.to] < *std::min_element(&levels.fitted[0], &levels.fitted[move.from] + 1) + move.size / 2;
    gain = move.size < 0 && is_best ? &move : nullptr;
    shifts.push_back(shift);
  }
}

// One change shows in several outputs and parts. The clearest speaks for it, and the whole before a part.
std::vector<Shift> distinct(std::vector<Shift> shifts, const std::vector<Series>& series) {
  std::ranges::stable_sort(shifts, std::greater(), [&](const Shift& shift) {
    return std::pair(shift.is_worse,
                     std::abs(std::log(shift.factor)) * (series[shift.series].measure.part.empty() ? 2 : 1));
  });
  using Kind = std::tuple<std::string_view, std::string_view, std::string_view, bool, bool>;
  std::map<Kind, std::vector<Shift>> seen;
  std::erase_if(shifts, [&](const Shift& shift) {
    const Measure& of = series[shift.series].measure;
    std::vector<Shift>& alike = seen[{of.impl, of.op, of.dtype, of.is_time(), shift.factor > 1}];
    // A step that is too small for a series of few cases may show there as a drift of the same size.
    const auto is_it = [&](const Shift& other) {
      const bool is_as_large = std::abs(std::log(shift.factor) / std::log(other.factor) - 1) < 0.25;
      return other.from < shift.to && shift.from < other.to && (other.is_drift == shift.is_drift || is_as_large);
    };
    if (std::ranges::any_of(alike, is_it)) return true;
    alike.push_back(shift);
    return false;
  });
  std::ranges::stable_sort(shifts, {}, [](const Shift& shift) { return std::pair(!shift.is_worse, shift.to); });
  return shifts;
}

size_t night_of_baseline(const std::vector<Night>& nights, const Manifest& baseline) {
  size_t found = 0;
  for (size_t i = 0; i < nights.size() && !baseline.finished.empty(); ++i) {
    const auto time = std::tie(baseline.finished, baseline.nanosecond);
    if (nights[i].time() < time || (nights[i].time() == time && nights[i].commit == baseline.commit)) found = i;
  }
  return found;
}

}  // namespace

History read_history(const std::vector<std::string>& paths, const SavedRun* baseline) {
  Nights found = read_nights(paths, kMostNights);
  History history{.damaged = found.damaged};
  std::map<Measure, Series> series;
  for (Night& night : found.nights) {
    for (const auto& [measure, measurement] : std::exchange(night.measurements, {})) {
      Series& one = series.try_emplace(measure, Series{measure}).first->second;
      one.nights.push_back(history.nights.size());
      one.measurements.push_back(measurement);
    }
    history.nights.push_back(std::move(night));
  }
  for (auto& entry : series) history.series.push_back(std::move(entry.second));
  const size_t accepted = baseline == nullptr ? 0 : night_of_baseline(history.nights, baseline->manifest);
  std::vector<Shift> shifts;
  for (size_t i = 0; i < history.series.size(); ++i) add_shifts(history, i, accepted, shifts);
  history.shifts = distinct(std::move(shifts), history.series);
  return history;
}

}  // namespace normcheck
