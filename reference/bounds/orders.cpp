#include "reference/bounds/orders.h"

#include <numeric>

#include "reference/bounds/noise.h"
#include "reference/exact/loops.h"
#include "support/three_sums.h"

namespace normcheck::formula {
namespace {

// One number of each simulated kernel. GCC keeps a vector in memory if it is wider than a register, so it has two.
struct Floats {
  static constexpr int kHalf = kSamples / 2;
  using Half [[gnu::vector_size(kHalf * sizeof(float))]] = float;

  float operator[](int sample) const { return sample < kHalf ? low[sample] : high[sample - kHalf]; }
  Floats operator+(const Floats& other) const { return {low + other.low, high + other.high}; }
  Floats operator-(const Floats& other) const { return {low - other.low, high - other.high}; }
  Floats operator*(const Floats& other) const { return {low * other.low, high * other.high}; }
  friend Floats operator*(float factor, const Floats& all) { return {factor * all.low, factor * all.high}; }
  void operator+=(const Floats& other) { *this = *this + other; }

  Half low;
  Half high;
};

// On the true grid, the squares of 16-bit numbers round down more often than up.
struct Stretches {
  Stretches() {
    std::array<float, kSamples> all;
    for (int sample = 0; sample < kSamples; ++sample) {
      const double place = (sample - kOnTrueGrid + chance(0, sample, 0)) / (kSamples - kOnTrueGrid);
      all[sample] = sample < kOnTrueGrid ? 1 : static_cast<float>(1 + place * (0.66 + 0.34 * place));
    }
    factors = std::bit_cast<Floats>(all);
  }

  Floats factors;
};

const Stretches kStretches;

// Numbers in f32, scaled by a power of two so that neither they nor their squares leave its range.
struct Narrowed {
  NORMCHECK_VECTORIZED void take(Numbers numbers, double also) {
    auto largest = std::bit_cast<int64_t>(std::abs(also));
    for (const double number : numbers) largest = std::max(largest, std::bit_cast<int64_t>(std::abs(number)));
    unit = std::max(binade(std::bit_cast<double>(largest)), 0x1p-900) * 0x1p-40;
    values.resize(numbers.size());
    const double per_unit = 1 / unit;
    float* __restrict to = values.data();
    for (size_t i = 0; i < numbers.size(); ++i) {
      const double scaled = numbers[i] * per_unit;
      to[i] = std::abs(scaled) < 0x1p-60 ? 0 : static_cast<float>(scaled);
    }
    sum = sum_of(Eigen::Map<const Eigen::ArrayXf>(to, std::ssize(numbers)).cast<double>());
  }

  // Of what the samples made of something that is `exact` in these units, and of the given degree in them.
  [[nodiscard]] Samples errors(const Samples& found, double exact, int degree = 1) const {
    Samples all;
    for (int sample = 0; sample < kSamples; ++sample) {
      const double stretch = kStretches.factors[sample];
      all[sample] = degree == 1 ? (found[sample] / stretch - exact) * unit
                                : (found[sample] / (stretch * stretch) - exact) * unit * unit;
    }
    return all;
  }

  std::vector<float> values;
  double unit = 1;
  double sum = 0;
};

Narrowed& narrowed(Numbers numbers, double also = 0) {
  thread_local Narrowed kept;
  kept.take(numbers, also);
  return kept;
}

void add_to(Samples& totals, const Floats& more) {
  for (int sample = 0; sample < kSamples; ++sample) totals[sample] += more[sample];
}

// After `depth` terms an accumulator is handed on, exactly.
template <size_t kLanes>
NORMCHECK_VECTORIZED Samples added_in_lanes(std::span<const float> terms, int64_t depth) {
  const Floats stretches = kStretches.factors;
  Samples totals{};
  for (size_t count = 0; !terms.empty(); terms = terms.subspan(count)) {
    count = std::min<size_t>(terms.size(), static_cast<size_t>(depth) * kLanes);
    std::array<Floats, kLanes> lanes{};
    size_t i = 0;
    for (; i + kLanes <= count; i += kLanes) {
#pragma GCC unroll 8
      for (size_t lane = 0; lane < kLanes; ++lane) lanes[lane] += terms[i + lane] * stretches;
    }
    Floats total{};
    for (size_t lane = 0; lane < kLanes; ++lane)
      total += i + lane < count ? lanes[lane] + terms[i + lane] * stretches : lanes[lane];
    add_to(totals, total);
  }
  return totals;
}

// Of the largest and of the least. A rank orders as its number does, and has the place in its low bits.
std::pair<size_t, size_t> places_of_extremes(std::span<const float> terms) {
  int64_t most = INT64_MIN;
  int64_t least = INT64_MAX;
  for (int64_t i = 0; i < std::ssize(terms); ++i) {
    const auto bits = std::bit_cast<int32_t>(terms[i]);
    const int64_t rank = int64_t{bits ^ ((bits >> 31) & INT32_MAX)} * (int64_t{1} << 32) + i;
    most = std::max(most, rank);
    least = std::min(least, rank);
  }
  return {static_cast<uint32_t>(most), static_cast<uint32_t>(least)};
}

// Forward; backward; with the largest term first and the largest of the other sign last, so that all between meet a
// large sum, as they may in a shuffled order; and from a start. They go side by side, since each waits for itself.
NORMCHECK_VECTORIZED std::array<Samples, 4> added_one_by_one(std::span<const float> terms, float start, int64_t depth) {
  const Floats stretches = kStretches.factors;
  std::array<Samples, 4> totals{};
  for (size_t count = 0; !terms.empty(); terms = terms.subspan(count), start = 0) {
    count = std::min<size_t>(terms.size(), depth);
    auto [first, last] = places_of_extremes(terms.first(count));
    if (-terms[last] > terms[first]) std::swap(first, last);
    Floats forward{};
    Floats backward{};
    Floats spiked = terms[first] * stretches;
    Floats started = start * stretches;
    for (size_t i = 0; i < count; ++i) {
      const Floats term = terms[i] * stretches;
      forward += term;
      started += term;
      backward += terms[count - 1 - i] * stretches;
      if (i != first && i != last) spiked += term;
    }
    if (last != first) spiked += terms[last] * stretches;
    add_to(totals[0], forward);
    add_to(totals[1], backward);
    add_to(totals[2], spiked);
    add_to(totals[3], started);
  }
  return totals;
}

double cut_towards_zero(double value, double step) { return std::trunc(value / step) * step; }

}  // namespace

Moments moments_of(Numbers terms) {
  const auto [count, sizes, squares] = three_sums(terms.size(), [x = terms.data()](size_t i) {
    return std::array{std::abs(x[i]) < 0x1p-200 ? 0.0 : 1.0, std::abs(x[i]), x[i] * x[i]};
  });
  return {count, sizes, squares};
}

void WorstOrder::consider(const Samples& errors) {
  const double squares = std::inner_product(errors.begin(), errors.end(), errors.begin(), 0.0);
  if (squares <= squares_) return;
  errors_ = errors;
  squares_ = squares;
}

void add_in_each_order(Numbers terms, double start, Spread spread, WorstOrder& worst) {
  const Narrowed& x = narrowed(terms, start);
  const int64_t n = std::ssize(terms);
  // Of the lanes that a contract promises, each is as a stretch of so many terms.
  const int64_t depth = std::min(spread.depth, (n + spread.lanes - 1) / spread.lanes);
  const auto first = static_cast<float>(start / x.unit);
  const std::array<Samples, 4> serial = added_one_by_one(x.values, first, depth);
  for (size_t order = 0; order < serial.size(); ++order)
    worst.consider(x.errors(serial[order], x.sum + (order == 3 ? first : 0)));
  if (n > 2) worst.consider(x.errors(added_in_lanes<2>(x.values, depth), x.sum));
  if (n > 8) worst.consider(x.errors(added_in_lanes<8>(x.values, depth), x.sum));
  if (n > 32) worst.consider(x.errors(added_in_lanes<32>(x.values, depth), x.sum));
  if (n > 128) worst.consider(x.errors(added_in_lanes<128>(x.values, depth), x.sum));
}

NORMCHECK_VECTORIZED Samples errors_of_unit(Numbers terms, double start, int64_t sum_bits, int64_t promote_every) {
  const size_t block = sum_bits < 23 ? 32 : 8;
  const double aligned = std::ldexp(1, -static_cast<int>(std::min<int64_t>(sum_bits, 52)));
  const double kept = std::max(aligned, 0x1p-23);
  constexpr double kLeast = 0x1p-900;
  Samples stretches;
  Samples sums;
  Samples totals{};
  for (int s = 0; s < kSamples; ++s) sums[s] = start * (stretches[s] = kStretches.factors[s]);
  double exact = start;
  int64_t waiting = 0;
  for (Numbers rest = terms; !rest.empty();) {
    const Numbers products = rest.first(std::min({rest.size(), block, static_cast<size_t>(promote_every - waiting)}));
    rest = rest.subspan(products.size());
    double largest = kLeast;
    for (const double product : products) largest = std::max(largest, std::abs(product));
    Samples steps;
    Samples factors;
    for (int s = 0; s < kSamples; ++s) {
      steps[s] = binade(std::max(largest * stretches[s], std::abs(sums[s]))) * aligned;
      factors[s] = stretches[s] / steps[s];
      sums[s] = std::trunc(sums[s] / steps[s]);
    }
    for (const double product : products) {
      for (int s = 0; s < kSamples; ++s) sums[s] += std::trunc(product * factors[s]);
      exact += product;
    }
    for (int s = 0; s < kSamples; ++s)
      sums[s] = cut_towards_zero(sums[s] * steps[s], std::max(binade(sums[s] * steps[s]), kLeast) * kept);
    waiting += std::ssize(products);
    if (waiting < promote_every && !rest.empty()) continue;
    for (int s = 0; s < kSamples; ++s) totals[s] += std::exchange(sums[s], 0);
    waiting = 0;
  }
  for (int s = 0; s < kSamples; ++s) totals[s] = totals[s] / stretches[s] - exact;
  // What all samples lose alike is no matter of chance, and needs a margin of about 3 in the place of the full reach.
  const double bias = std::accumulate(totals.begin(), totals.end(), 0.0) / kSamples;
  for (double& error : totals) error -= bias * (1 - 3 / kReach);
  return totals;
}

NORMCHECK_VECTORIZED Samples errors_of_adding_on(Grid grid, Numbers terms, double start) {
  std::tie(grid.lowest, grid.highest) = std::pair(-0x1p200, 0x1p200);
  Samples stretches;
  Samples totals;
  for (int s = 0; s < kSamples; ++s) totals[s] = start * (stretches[s] = kStretches.factors[s]);
  double exact = start;
  for (const double term : terms) {
    for (int s = 0; s < kSamples; ++s) totals[s] = grid.round(totals[s]) + grid.round(term * stretches[s]);
    exact += term;
  }
  for (int s = 0; s < kSamples; ++s) totals[s] = totals[s] / stretches[s] - exact;
  return totals;
}

NORMCHECK_VECTORIZED MomentErrors errors_of_welford(Numbers x, Spread spread) {
  const Narrowed& narrow = narrowed(x);
  const Floats stretches = kStretches.factors;
  const size_t parts = std::min<size_t>(spread.parts(std::ssize(x)), x.size());
  const double mean = narrow.sum / static_cast<double>(x.size());
  Samples sums{};
  Samples squares{};
  double exact = 0;
  for (size_t part = 0; part < parts; ++part) {
    Floats running{};
    Floats moment{};
    float count = 0;
    for (size_t i = part; i < x.size(); i += parts) {
      const Floats value = narrow.values[i] * stretches;
      const Floats step = value - running;
      running += 1 / ++count * step;
      moment += step * (value - running);
      exact += (narrow.values[i] - mean) * (narrow.values[i] - mean);
    }
    for (int s = 0; s < kSamples; ++s) {
      const double apart = parts == 1 ? 0 : running[s] - mean * stretches[s];
      sums[s] += static_cast<double>(count) * running[s];
      squares[s] += moment[s] + count * apart * apart;
    }
  }
  return {narrow.errors(sums, narrow.sum), narrow.errors(squares, exact, 2)};
}

MomentErrors errors_of_shifting(Numbers x, double pivot, Spread spread) {
  const Array shifted = normcheck::view(x) - pivot;
  const Array squares = shifted.square();
  WorstOrder of_sum;
  WorstOrder of_squares;
  add_in_each_order(span_of(shifted), 0, spread, of_sum);
  add_in_each_order(span_of(squares), 0, spread, of_squares);
  const double mean = mean_of(shifted);
  const double total = sum_of(squares);
  MomentErrors errors{of_sum.errors(), of_squares.errors()};
  // The mean, its square, the mean of the squares and their difference are each rounded too.
  for (int s = 0; s < kSamples; ++s) {
    errors.sum[s] += u * mean * static_cast<double>(x.size()) * (4 * chance(1, s, 0) - 2);
    errors.squares[s] += u * total * (4 * chance(1, s, 1) - 2) - 2 * mean * errors.sum[s];
  }
  return errors;
}

NORMCHECK_VECTORIZED void add_errors_of_running_sums(Numbers terms, Run sums) {
  const Narrowed& x = narrowed(terms);
  const Floats stretches = kStretches.factors;
  Floats running{};
  double exact = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    running += x.values[i] * stretches;
    exact += x.values[i];
    for (int s = 0; s < kSamples; ++s) sums[kSample + s][i] += (running[s] / double{stretches[s]} - exact) * x.unit;
  }
}

}  // namespace normcheck::formula
