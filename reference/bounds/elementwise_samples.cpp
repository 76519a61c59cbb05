// A function in the simulation: its worst case, and what it makes of each sample.
#include <numbers>

#include "reference/bounds/elementwise.h"
#include "reference/bounds/noise.h"
#include "support/lists.h"
#include "support/vectorized.h"

namespace normcheck::formula {
namespace {

void find_ends(Run x, const Facts& facts, int64_t size, std::array<Scratch, 2>& ends) {
  const double least = facts.low;
  const double most = facts.high;
  const double* values = x[kValue];
  const double* errors = x[kWorst];
  for (int64_t i = 0; i < size; ++i) {
    ends[0][i] = values[i] - errors[i] < least ? least : values[i] - errors[i];
    ends[1][i] = values[i] + errors[i] > most ? most : values[i] + errors[i];
  }
  // Exponentials are off by a factor, so their sum falls by no greater a factor than it rises, unless all underflow.
  // The half is for the errors that are no factor, as of the small terms that are lost.
  for (int64_t i = 0; i < size && facts.sums_exponentials; ++i) {
    if (values[i] >= 1 && errors[i] < 1 / kFlush)
      ends[0][i] = std::max(ends[0][i], values[i] / (1 + errors[i] / values[i]) / 2);
  }
}

NORMCHECK_VECTORIZED void note_distances(const double* there, const double* values, double* __restrict worst,
                                         int64_t size) {
  for (int64_t i = 0; i < size; ++i) {
    // Magnitudes order as their bits do, with NaN last, and that vectorizes.
    const auto bits = [](double number) { return std::bit_cast<int64_t>(std::abs(number)); };
    // NOLINTNEXTLINE(misc-redundant-expression): it is false for a NaN
    const int64_t counts = (there[i] != values[i] ? int64_t{-1} : 0) & (values[i] == values[i] ? int64_t{-1} : 0);
    worst[i] = std::bit_cast<double>(std::max(bits(there[i] - values[i]) & counts, bits(worst[i])));
  }
}

NORMCHECK_VECTORIZED void carry_samples(Run x, const double* slopes, Run result, int64_t size) {
  for (int sample = 0; sample < x.samples(); ++sample) {
    double* __restrict to = result[kSample + sample];
    const double* from = x[kSample + sample];
    for (int64_t i = 0; i < size; ++i) to[i] += slopes[i] == 0 ? 0 : slopes[i] * from[i];
  }
}

// Some errors do not cancel in a later sum. Values that underflow all move towards zero. And on the true grid, which
// the first samples keep, a small change to a number of the type is always lost.
NORMCHECK_VECTORIZED void add_noise_of_storing(Run result, int64_t size, const double* own, const Format& type,
                                               size_t node, uint64_t place) {
  const double* values = result[kValue];
  const Grid grid = type.grid();
  std::array<Scratch, kOnTrueGrid> rounded;
  for (int sample = 0; sample < kOnTrueGrid; ++sample) {
    const double* deviations = result[kSample + sample];
    for (int64_t i = 0; i < size; ++i) rounded[sample][i] = grid.round(values[i] + deviations[i]) - values[i];
  }
  add_noise(result, size, {own, values, type.precision, 0}, node, place);
  for (int sample = 0; sample < kSamples && grid.least > kFlush; ++sample) {
    double* deviations = result[kSample + sample];
    for (int64_t i = 0; i < size; ++i) deviations[i] -= std::abs(values[i]) < grid.least ? values[i] : 0;
  }
  for (int sample = 0; sample < kOnTrueGrid; ++sample) {
    double* deviations = result[kSample + sample];
    for (int64_t i = 0; i < size; ++i)
      deviations[i] = is_finite(rounded[sample][i]) ? rounded[sample][i] : deviations[i];
  }
}

// An operand that may lose all of itself may well end at the eps that guards a pole, and that is no rare bend.
void admit_reaching_pole(Run x, Run result, int64_t size, double* noise) {
  for (int64_t i = 0; i < size; ++i) noise[i] = x.error_at(i) >= std::abs(x[kValue][i]) ? result[kWorst][i] : noise[i];
}

// A jump has a direction, so that many of them add up. The first samples take each that is in doubt.
void add_other_sides(const double* half_jumps, Run result, int64_t size) {
  for (int sample = 0; sample < kOnTrueGrid; ++sample) {
    double* deviations = result[kSample + sample];
    for (int64_t i = 0; i < size; ++i) deviations[i] += is_finite(half_jumps[i]) ? 2 * half_jumps[i] : 0;
  }
}

}  // namespace

// Each function rises or falls with each operand, so it moves most at a corner of their intervals.
NORMCHECK_VECTORIZED void Elementwise::move_to_corners(const Operands& operands, const double* results, int64_t size,
                                                       Movement& moved) const {
  std::array<std::array<Scratch, 2>, 3> ends;
  std::array<size_t, 3> moving{};
  size_t count = 0;
  for (size_t k = 0; k < function_.arity; ++k) {
    if (!operands[k].has_errors()) continue;
    find_ends(operands[k], site_.facts_of(site_.node.operands[k]), size, ends[k]);
    std::fill_n(moved.rises[k].begin(), size, 0.0);
    moving[count++] = k;
  }
  std::fill_n(moved.worst.begin(), size, 0.0);
  std::fill_n(moved.bends.begin(), size, 0.0);
  const unsigned corners = count == 0 ? 0 : 1U << count;
  for (unsigned corner = 0; corner < corners; ++corner) {
    Arguments arguments = arguments_of(operands, size);
    for (size_t k = 0; k < count; ++k) arguments.values[moving[k]] = ends[moving[k]][(corner >> k) & 1].data();
    Scratch there;
    function_.value(arguments, there.data());
    note_distances(there.data(), results, moved.worst.data(), size);
    for (int64_t i = 0; i < size; ++i) moved.bends[i] += (there[i] - results[i]) / corners;
    for (size_t k = 0; k < count; ++k) {
      const double weight = (2.0 * ((corner >> k) & 1) - 1) / corners;
      Scratch& rises = moved.rises[moving[k]];
      for (int64_t i = 0; i < size; ++i) rises[i] += weight * (there[i] - results[i]);
    }
  }
  for (size_t k = 0; k < count; ++k)
    add_unseen_by_corners(moving[k], operands[moving[k]][kWorst], size, moved.worst.data());
  if (function_.name.starts_with("bit_") && count > 0) move_by_bits(operands, size, moved.worst.data());
}

// Any bit may change from the highest on in which the ends of an operand's interval differ.
void Elementwise::move_by_bits(const Operands& operands, int64_t size, double* worst) const {
  for (int64_t i = 0; i < size; ++i) {
    const double reach = std::abs(operands[0][kValue][i]) + operands[0].error_at(i) + std::abs(operands[1][kValue][i]) +
                         operands[1].error_at(i);
    worst[i] = 4 * reach;
    if (!(reach < 0x1p53)) continue;
    std::array<int64_t, 2> may_change{};
    std::array<int64_t, 2> may_be_set{};
    for (size_t k = 0; k < 2; ++k) {
      const double value = operands[k][kValue][i];
      const double least = site_.facts_of(site_.node.operands[k]).is_nonnegative ? 0 : -kInfinity;
      const auto low = static_cast<int64_t>(std::ceil(std::max(value - operands[k].error_at(i), least)));
      const auto differing =
          static_cast<uint64_t>(low ^ static_cast<int64_t>(std::floor(value + operands[k].error_at(i))));
      may_change[k] = differing == 0 ? 0 : static_cast<int64_t>(~uint64_t{0} >> std::countl_zero(differing));
      may_be_set[k] = low | may_change[k];
    }
    const int64_t bits = function_.name == "bit_and" ? (may_change[0] & may_be_set[1]) | (may_change[1] & may_be_set[0])
                                                     : may_change[0] | may_change[1];
    if (bits >= 0) worst[i] = static_cast<double>(bits);
  }
}

void Elementwise::add_unseen_by_corners(size_t operand, const double* errors, int64_t size, double* worst) const {
  // What may be anything stays so, unless it is a branch that is not taken.
  const bool counts = !function_.has_condition || operand == 0;
  const double share = function_.keeps_error ? 1 : 0;
  for (int64_t i = 0; i < size && counts; ++i) worst[i] += share * errors[i];
  for (int64_t i = 0; i < size && function_.is_wavy; ++i) worst[i] += std::min(errors[i] * errors[i] / 2, 2.0);
}

// Of the movement's worst case, it leaves what the slopes do not account for, as at a kink.
NORMCHECK_VECTORIZED void Elementwise::carry_by_slopes(const Operands& operands, const Terms& terms, Movement& moved,
                                                       Run result, int64_t size) const {
  const double* worst = result[kWorst];
  for (size_t k = function_.first_value(); k < function_.arity; ++k) {
    if (!operands[k].has_errors()) continue;
    Scratch& slopes = moved.rises[k];
    const double* errors = operands[k][kWorst];
    const Scratch& tangents = terms.slopes[k - function_.first_value()];
    for (int64_t i = 0; i < size; ++i) {
      const bool has_slope = (errors[i] > 0) & is_finite(slopes[i]);
      // Where a function levels off within the interval, small errors move it far more than its chord shows.
      const double steeper = std::abs(tangents[i]) * errors[i] - 2 * std::abs(slopes[i]);
      moved.worst[i] += has_slope ? (steeper > 0 ? std::min(steeper, 3 * worst[i]) : 0) - std::abs(slopes[i]) : 0;
      slopes[i] = has_slope ? slopes[i] / errors[i] : 0;
    }
    carry_samples(operands[k], slopes.data(), result, size);
  }
  // A condition in doubt takes one branch or the other, so that their errors do not cancel, as in where(x > 0, x, -x).
  for (int64_t i = 0; i < size && function_.has_condition; ++i)
    moved.worst[i] = operands[0].error_at(i) > 0 ? worst[i] : moved.worst[i];
}

// The square of an error has one sign, so that a sum does not average it out. Its tail is longer than an error's,
// which the weight makes up for.
NORMCHECK_VECTORIZED void Elementwise::add_second_order(const Operands& operands, const double* bends, Run result,
                                                        int64_t size) const {
  constexpr double kWeight = 4;
  const Run a = operands[0];
  const Run b = operands[1];
  const bool has_both = function_.arity == 2 && a.has_errors() && b.has_errors();
  const Run x = a.has_errors() ? a : b;
  if (function_.has_condition || !x.has_errors() || (has_both != (function_.name == "mul"))) return;
  Scratch factors;
  for (int64_t i = 0; i < size; ++i) {
    const double factor = has_both ? kWeight + 0 * (a[kWorst][i] + b[kWorst][i] + result[kValue][i])
                                   : kWeight * bends[i] / (x[kWorst][i] * x[kWorst][i]);
    // Where one factor is lost in its error and the other is not, this term could only cancel that of the first order.
    const bool is_minor =
        has_both && (a[kWorst][i] >= std::abs(a[kValue][i])) != (b[kWorst][i] >= std::abs(b[kValue][i]));
    factors[i] = is_finite(factor) && !is_minor ? factor : 0;
  }
  for (int plane = kSample; plane < result.planes; ++plane) {
    double* __restrict to = result[plane];
    const double* first = x[plane];
    const double* second = (has_both ? b : x)[plane];
    for (int64_t i = 0; i < size; ++i) to[i] += factors[i] == 0 ? 0 : factors[i] * first[i] * second[i];
  }
}

NORMCHECK_VECTORIZED void Elementwise::add_own_noise(const double* first, const double* rest, double* own, Run result,
                                                     int64_t size, uint64_t place) const {
  // A jump happens in full. A bend is reached only at the very end of the operand's interval, and so counts less.
  const double weight = jumps() ? 1 : 0.35;
  if (function_.name == "anew") {  // it gets as much noise again as it has
    root_mean_square(result, size, own);
    for (int64_t i = 0; i < size; ++i) own[i] *= std::numbers::sqrt3;
  }
  const double* values = result[kValue];
  Scratch keys;
  for (int64_t i = 0; i < size; ++i) {
    own[i] += weight * std::max(rest[i], 0.0);
    keys[i] = std::copysign(std::abs(values[i]) + 0.618 * std::abs(first[i]) + own[i], values[i]);
  }
  function_.storing != Function::Storing::no ? add_noise_of_storing(result, size, own, *grid_, site_.node.index, place)
                                             : add_noise(result, size, {own, keys.data()}, site_.node.index, place);
}

void Elementwise::simulate(const Operands& operands, Run result, int64_t size, uint64_t place) const {
  Terms terms;
  Movement moved;
  linearize(operands, result[kValue], size, terms);
  move_to_corners(operands, result[kValue], size, moved);
  std::copy_n(moved.worst.begin(), size, result[kWorst]);
  add_own_of_edges(operands, result, size, terms.own.data());
  for (int64_t i = 0; i < size; ++i) result[kWorst][i] += terms.own[i];
  if (result.samples() > 0) {
    for (int sample = 0; sample < kSamples; ++sample) std::fill_n(result[kSample + sample], size, 0.0);
    if (function_.kind < Function::Kind::step) carry_by_slopes(operands, terms, moved, result, size);
    if (function_.kind == Function::Kind::real ||
        contains(std::array{"mul", "maximum", "minimum", "abs"}, function_.name))
      add_second_order(operands, moved.bends.data(), result, size);
    if (function_.pole >= 0) admit_reaching_pole(operands[function_.pole], result, size, terms.own.data());
    if (jumps()) add_other_sides(moved.bends.data(), result, size);
    add_own_noise(operands[0].data, moved.worst.data(), terms.own.data(), result, size, place);
    tighten_by_samples(result, size);
  }
  settle_states(operands, result, size);
}

}  // namespace normcheck::formula
