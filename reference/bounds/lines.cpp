#include "reference/bounds/lines.h"

#include <numeric>

#include "reference/bounds/noise.h"
#include "reference/bounds/sums.h"
#include "support/vectorized.h"

namespace normcheck::formula {
namespace {

// The elements that a kernel may find to be the maximum.
struct Candidates {
  Candidates(Run x, int64_t length) : x(x), best(place_of_maximum(x[kValue], length)) {
    double top = -kInfinity;
    for (int64_t i = 0; i < length; ++i) {
      const double value = x[kValue][i];
      const double state = x.state_at(i);
      is_open = is_open || std::isnan(value + x.error_at(i));
      is_reached = is_reached || state >= kReached || std::isnan(value);
      floor = std::max(floor, x.may_be_minus_infinity_at(i) ? -kInfinity : value - x.error_at(i));
      top = std::max(top, value + x.error_at(i));
    }
    for (int64_t i = 0; i < length; ++i) count += has(i) ? 1 : 0;
    const double value = x[kValue][best];
    doubt = is_open ? kNaN : std::isinf(value) ? 0 : std::max(top - value, x.error_at(best));
  }

  [[nodiscard]] bool has(int64_t i) const { return !(x[kValue][i] + x.error_at(i) < floor); }

  Run x;
  int64_t best;
  double floor = -kInfinity;
  int64_t count = 0;
  double doubt = 0;      // how far the maximum may be off
  bool is_open = false;  // kernels differ in whether a maximum keeps a NaN
  bool is_reached = false;
};

template <class Join>
void scan(const Line& line, Run result, int planes, Join join) {
  for (int plane = 0; plane < planes; ++plane)
    std::partial_sum(line.x[plane], line.x[plane] + line.length, result[plane], join);
}

void add_own_errors(const Line& line, Run result, const std::vector<double>& own) {
  add_noise(result, line.length, {own.data(), result[kValue]}, line.site.node.index, line.place);
}

void screen_cumprod(const Line& line, Run result) {
  const Run x = line.x;
  double variance = 0;
  for (int64_t i = 0; i < line.length; ++i) {
    const double before = i == 0 ? 1 : result[kValue][i - 1];
    variance = variance * x[kValue][i] * x[kValue][i] + (x.has_errors() ? before * before * x[kVariance][i] : 0) +
               4 * u * u / 3 * result[kValue][i] * result[kValue][i];
    const bool is_bounded = is_finite(result[kWorst][i] + variance);
    result[kWorst][i] = is_bounded ? result[kWorst][i] : 0;
    result[kVariance][i] = is_bounded ? variance : 0;
  }
}

void simulate_cumsum(const Line& line, Run result) {
  const double* x = line.x[kValue];
  const bool rounds = is_float(*line.site.node.type);
  const int64_t finite = std::find_if_not(x, x + line.length, is_finite) - x;
  std::vector<double> own(line.length);
  std::vector<double> proven(line.length);
  double count = 0;
  double sizes = 0;
  double squares = 0;
  double peak = 0;
  bool has_nan = false;
  for (int64_t i = 0; i < line.length; ++i) {
    has_nan = has_nan || std::isnan(x[i]);
    if (!settle_sum(result.from(i), has_nan, false) || !rounds) continue;
    count += x[i] != 0 ? 1 : 0;
    sizes += std::abs(x[i]);
    squares += x[i] * x[i];
    // A scan in blocks or in a tree adds up stretches, which may be as large as any partial sum so far.
    peak = std::max(peak, std::abs(result[kValue][i]));
    const Summing plain = summing(count, 1, 1);
    own[i] = std::sqrt(0.75 * (plain.of_total * peak * peak + plain.of_squares * squares)) + kFlush * count;
    proven[i] = sizes < kNearOverflow ? (count + 2) * u * sizes + kFlush * count : kNaN;
  }
  if (rounds) add_errors_of_running_sums({x, x + finite}, result);
  for (int64_t i = 0; i < line.length; ++i) result[kWorst][i] += proven[i];
  add_own_errors(line, result, own);
  tighten_by_samples(result, line.length);
}

}  // namespace

NORMCHECK_VECTORIZED int64_t place_of_maximum(const double* x, int64_t length) {
  // Doubles order as these integers do, with NaN last, and a maximum of integers vectorizes.
  const auto rank = [](double number) {
    const auto bits = std::bit_cast<int64_t>(std::abs(number));
    return std::min(number < 0 ? -bits : bits, std::bit_cast<int64_t>(kNaN));
  };
  int64_t top = rank(x[0]);
  for (int64_t i = 0; i < length; ++i) top = std::max(top, rank(x[i]));
  int64_t first = length;
  for (int64_t i = 0; i < length; ++i) first = std::min(first, rank(x[i]) == top ? i : length);
  return first;
}

void take_maximum(const Line& line, Run result) {
  const int64_t best = place_of_maximum(line.x[kValue], line.length);
  for (int plane = 0; plane < result.planes; ++plane) *result[plane] = plane < line.x.planes ? line.x[plane][best] : 0;
  if (line.stage != Stage::simulation) return;
  const Candidates candidates(line.x, line.length);
  *result[kWorst] = candidates.doubt;
  if (candidates.is_reached) *result[kState] = kReached;
  // The samples are the winner's, so they lack what another candidate may bring.
  if (candidates.count > 1) add_noise(result, 1, {&candidates.doubt, result[kValue]}, line.site.node.index, line.place);
}

void mark_winner(const Line& line, Run result) {
  std::fill_n(result[kValue], line.length, 0.0);
  result[kValue][place_of_maximum(line.x[kValue], line.length)] = 1;
  clear_errors(result, line.length);
  if (line.stage != Stage::simulation) return;
  const Candidates candidates(line.x, line.length);
  for (int64_t i = 0; i < line.length; ++i) {
    result[kWorst][i] = candidates.is_open ? kNaN : candidates.count > 1 && candidates.has(i) ? 1 : 0;
    result[kState][i] = candidates.is_reached ? kReached : 0;
  }
  add_noise(result, line.length, {result[kWorst], line.x[kValue]}, line.site.node.index, line.place);
}

void take_cumsum(const Line& line, Run result) {
  clear_errors(result, line.length);
  scan(line, result, std::min(line.x.planes, result.planes), std::plus());
  if (line.stage == Stage::simulation) return simulate_cumsum(line, result);
  double steps = 0;  // the squares of the partial sums that were rounded
  for (int64_t i = 0; i < line.length && line.stage == Stage::screen && result.has_errors(); ++i) {
    const double sum = is_finite(result[kValue][i]) ? result[kValue][i] : 0;
    steps += line.x[kValue][i] != 0 ? sum * sum : 0;
    const double own = u * u / 3 * (steps + 4 * sum * sum);
    result[kWorst][i] += kScreenReach * std::sqrt(own);
    result[kVariance][i] += own;
  }
}

// Any stretch of the factors may be multiplied first, and may then leave the range of f32.
void take_cumprod(const Line& line, Run result) {
  clear_errors(result, line.length);
  scan(line, result, 1, std::multiplies());
  if (line.stage == Stage::exact || !result.has_errors() || !is_float(*line.site.node.type)) return;
  const Run x = line.x;
  std::vector<double> own(line.length);
  double size = 1;
  double growth = 1;
  double most = 0;
  bool is_reached = false;
  for (int64_t i = 0; i < line.length; ++i) {
    const double value = result[kValue][i];
    const double factor = (std::abs(x[kValue][i]) + x.error_at(i)) * (1 + 2 * u);
    size *= factor;
    growth = std::max(growth, 1.0) * factor;
    most = growth > most || std::isnan(growth) ? growth : most;
    own[i] = most < kNearOverflow ? size - std::abs(value) + kFlush * (1 + most) * (1 + most) : kNaN;
    is_reached = is_reached || !is_finite(x[kValue][i]) || x.state_at(i) >= kReached;
    result[kWorst][i] = own[i];
    result[kState][i] = is_reached ? kReached : 0;
  }
  line.stage == Stage::screen ? screen_cumprod(line, result) : add_own_errors(line, result, own);
}

}  // namespace normcheck::formula
