#include "reference/formula/primitives/value.h"
#include "support/interrupt.h"

#include <numbers>

namespace normcheck::formula {
namespace {

// In [0, 1), and the same on every run.
double chance(size_t node, int sample, int use) {
  uint64_t state = ((node * kSamples + sample) * 8 + use + 1) * 0x9E37'79B9'7F4A'7C15;
  for (const uint64_t factor : {0xBF58'476D'1CE4'E5B9, 0x94D0'49BB'1331'11EB}) state = (state ^ (state >> 29)) * factor;
  return static_cast<double>(state >> 11) * 0x1p-53;
}

// From -1 to 1, with a period of 1.
double sawtooth(double t) {
  constexpr double kRounder = 0x1.8p52;
  return 2 * (t - ((t + kRounder) - kRounder));
}

// Adds to each sample the error of rounding the keys to so many bits, on a grid that is stretched at random. The share
// `scatter` of it follows the position instead, since a kernel may take another path for the tail of a row.
void add_noise(Value& result, const Array& sizes, const Array& keys, int bits, double scatter, size_t node) {
  const Array fractions = tabulated(keys.size(), [key = keys.data()](Index i) {
    const double fraction = key[i] / binade(key[i]);
    return std::abs(fraction) < 2 ? fraction : 0.0;
  });
  const Array places =
      Array::LinSpaced(keys.size(), 0, static_cast<double>(keys.size() - 1)) + static_cast<double>(result.start);
  const Array scattered = tabulated(keys.size(), [place = places.data()](Index i) {
    const double even = 1 + sawtooth(place[i] * std::numbers::phi);
    return even * even * 0x1p30;
  });
  const int use = scatter > 0 ? 0 : 4;
  result.deviations.resize(kSamples, Array::Zero(keys.size()));
  for (int sample = 0; sample < kSamples; ++sample) {
    throw_if_interrupted();
    const double stretch = std::ldexp(1 + chance(node, sample, use), bits - 1);
    const double phase = chance(node, sample, use + 1);
    const double pace = 1 + chance(node, sample, use + 2);
    result.deviations[sample] = tabulated(keys.size(), [=, old = result.deviations[sample].data(), size = sizes.data(),
                                                        fraction = fractions.data(),
                                                        place = scattered.data()](Index i) {
      return old[i] + size[i] * (sawtooth(fraction[i] * stretch + phase) + scatter * sawtooth(place[i] * pace + phase));
    });
  }
}

void widen(Value& result, const Array& more) {
  result.error = result.has_error() ? evaluated(result.error + more) : more;
}

}  // namespace

Array Value::sizes() const { return has_error() ? evaluated(value.abs() + error) : evaluated(value.abs()); }

Array Value::root_mean_square() const {
  Array squares = Array::Zero(size());
  for (const Array& deviation : deviations) squares += deviation.square();
  return (squares / kSamples).sqrt();
}

void Evaluation::add_own_error(Value& result, const Array& own, const Array& keys) const {
  result.start = start;
  widen(result, own);
  if (is_sampled) add_noise(result, own, keys, 24, 0.5, node.index);
}

// Relative to the value, since a kernel may round a rescaled value in its place.
void Evaluation::add_rounding(Value& result) const {
  const Grid grid = node.stored->grid();
  const Array sizes = result.sizes();
  const Array own = tabulated(size, [=, size = sizes.data(), value = result.value.data()](Index i) {
    const double lost = grid.epsilon / 2 * size[i] + grid.least / 2;
    const double within_range = std::abs(value[i]) < grid.highest * (1 + grid.epsilon / 4) ? lost : kNaN;
    const double near_the_end = size[i] > grid.highest && grid.highest < 0x1p100 ? kNaN : within_range;
    return std::abs(value[i]) < kInfinity ? near_the_end : 0.0;
  });
  result.start = start;
  widen(result, own);
  if (!is_sampled) return;
  add_noise(result, own, result.value, node.stored->precision, 0, node.index);
  // Values that underflow all move towards zero, so their errors do not cancel.
  const Array underflow = tabulated(
      size, [=, value = result.value.data()](Index i) { return std::abs(value[i]) < grid.least ? -value[i] : 0.0; });
  for (Array& deviation : result.deviations) deviation += underflow;
}

// Independent roundings come to 3 sqrt(k) at most. Equal terms and truncation err in one direction, which k times the
// sum pays for. The 2 is for forming and scaling the terms.
Array summing_error(const Array& sums, const Array& sizes, const Array& counts, double depth) {
  return tabulated(sums.size(), [=, sum = sums.data(), size = sizes.data(), count = counts.data()](Index i) {
    const double sharp = 3 * std::sqrt(count[i]) * size[i] + count[i] * std::abs(sum[i]);
    const double lost = u * (std::min(std::min(count[i], depth) * size[i], sharp) + 2 * size[i]) + kFlush * count[i];
    return std::abs(sum[i]) < kInfinity ? (size[i] < kNearOverflow ? lost : kNaN) : 0.0;
  });
}

Array summing_error(const Value& x, const Array& sums, const std::function<Array(const Array&)>& map, double depth) {
  const Array sizes = x.sizes();
  const Array is_term = tabulated(x.size(), [size = sizes.data()](Index i) { return size[i] > 0x1p-100 ? 1.0 : 0.0; });
  return summing_error(sums, map(sizes), map(is_term), depth);
}

// The ratio of a true error to the root mean square of 32 samples has Student's distribution, with a chance of 1e-10
// of exceeding 9.3. The samples overstate a rounding by 1.4 at least, which leaves 7.
void tighten_by_samples(Value& value) {
  constexpr double kReach = 7;
  if (value.deviations.empty()) return;
  const Array spreads = value.root_mean_square();
  value.error = tabulated(value.size(), [spread = spreads.data(), error = value.error.data()](Index i) {
    const double sampled = kReach * spread[i];
    return sampled < error[i] ? sampled : error[i];
  });
}

}  // namespace normcheck::formula
