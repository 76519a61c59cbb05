#include "reference/bounds/elementwise.h"

#include <cfloat>

#include "reference/bounds/noise.h"
#include "support/vectorized.h"

namespace normcheck::formula {
namespace {

using FunctionKind = Function::Kind;

// Masks add and multiply exactly, so that (1 - mask) times a huge number is not blurred.
NORMCHECK_VECTORIZED void spare_masks(const double* a, const double* b, double* __restrict own, int64_t size) {
  for (int64_t i = 0; i < size; ++i) own[i] = ((a[i] == 0) | (a[i] == 1)) & ((b[i] == 0) | (b[i] == 1)) ? 0 : own[i];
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

double error_at(Run run, int64_t at) { return run.has_errors() ? run[kWorst][at] : 0; }
double state_at(Run run, int64_t at) { return run.has_errors() ? run[kState][at] : 0; }

}  // namespace

struct Elementwise::Terms {
  std::array<Scratch, 2> slopes;
  Scratch own;
};

// How far a result moves as its operands move within their errors.
struct Elementwise::Movement {
  Scratch worst;
  std::array<Scratch, 3> rises;  // for each operand, from its value to the upper end
  Scratch bends;                 // from the value to the mean of the corners
};

Elementwise::Elementwise(const Site& site)
    : site_(site),
      function_(*site.node.as<Call>().function),
      grid_(site.node.as<Call>().grid),
      is_integer_(!is_float(*site.node.type) && function_.kind == FunctionKind::arithmetic),
      is_storing_(function_.name == "stored") {
  rounds_ = (function_.kind <= FunctionKind::real && !is_integer_) || is_storing_ || function_.name == "tf32" ||
            function_.name == "slack";
  if (function_.ulps != nullptr)
    more_ulps_ = static_cast<double>(std::max<int64_t>(site.contract.*function_.ulps - Contract().*function_.ulps, 0));
  if (function_.arity != 2) return;
  const Facts& a = site.facts_of(site.node.operands[0]);
  const Facts& b = site.facts_of(site.node.operands[1]);
  const bool has_constant = a.is_constant || b.is_constant;
  const bool are_exact = a.is_exact && b.is_exact;
  may_meet_masks_ =
      function_.kind == FunctionKind::arithmetic && (function_.name == "mul" ? are_exact && &a != &b : has_constant);
  may_be_regrouped_ = (function_.name == "mul" || function_.name == "div") && !has_constant && !are_exact;
}

Arguments Elementwise::arguments_of(const Operands& operands, int64_t size) const {
  return {{operands[0].data, operands[1].data, operands[2].data}, size, grid_};
}

void Elementwise::compute(const Operands& operands, Run result, int64_t size) const {
  function_.value(arguments_of(operands, size), result[kValue]);
}

NORMCHECK_VECTORIZED void Elementwise::linearize(const Operands& operands, const double* results, int64_t size,
                                                 Terms& terms) const {
  double* own = terms.own.data();
  function_.linearize(arguments_of(operands, size), results, {{terms.slopes[0].data(), terms.slopes[1].data()}, own});
  // A subnormal result may be flushed, and one that is not finite is right as it is.
  const double flushed = function_.kind <= FunctionKind::real ? kFlush : 0;
  for (int64_t i = 0; i < size && rounds_; ++i) own[i] = is_finite(results[i]) ? own[i] + flushed : 0;
  if (may_meet_masks_) spare_masks(operands[0].data, operands[1].data, own, size);
  for (int64_t i = 0; i < size && more_ulps_ > 0; ++i) own[i] += coarser_by(results[i]);
  // Integers are exact, as far as a double holds them.
  for (int64_t i = 0; i < size && is_integer_; ++i) own[i] = std::abs(results[i]) < 0x1p53 ? 0 : kNaN;
  // So are positions and the like, such as i / 2, where f32 holds the result.
  if (!site_.facts_of(&site_.node).is_constant ||
      (function_.kind != FunctionKind::arithmetic && function_.name != "div"))
    return;
  for (int64_t i = 0; i < size; ++i) {
    const bool is_held = std::abs(results[i]) < FLT_MAX && static_cast<float>(results[i]) == results[i];
    own[i] = is_held && error_at(operands[0], i) == 0 && error_at(operands[1], i) == 0 ? 0 : own[i];
  }
}

void Elementwise::screen(const Operands& operands, Run result, int64_t size) const {
  const auto spreads_of = [&](size_t k) {
    const bool has_any = k < function_.arity && operands[k].has_errors();
    return has_any ? Spreads<const double>{operands[k][kWorst], operands[k][kVariance]} : Spreads<const double>{};
  };
  const size_t first = function_.first_value();
  function_.carry(arguments_of(operands, size), {spreads_of(first), spreads_of(first + 1)}, result[kValue],
                  {result[kWorst], result[kVariance]});
  for (int plane = kWorst; plane <= kVariance && may_meet_masks_; ++plane)
    spare_masks(operands[0].data, operands[1].data, result[plane], size);
  for (int64_t i = 0; i < size && more_ulps_ > 0; ++i) {
    const double more = coarser_by(result[kValue][i]);
    result[kWorst][i] += more;
    result[kVariance][i] += more * more / 3;
  }
}

bool Elementwise::is_sure(const Operands& operands, Run result, int64_t size) const {
  Terms terms;
  linearize(operands, result[kValue], size, terms);
  const auto is_number = [](double value) { return !std::isnan(value); };
  return function_.name != "masked" && std::count(terms.own.begin(), terms.own.begin() + size, 0) == size &&
         (function_.kind == FunctionKind::choice || std::all_of(result[kValue], result[kValue] + size, is_number));
}

// Each function rises or falls with each operand, so it moves most at a corner of their intervals.
NORMCHECK_VECTORIZED void Elementwise::move_to_corners(const Operands& operands, const double* results, int64_t size,
                                                       Movement& moved) const {
  std::array<std::array<Scratch, 2>, 3> ends;
  std::array<size_t, 3> moving{};
  size_t count = 0;
  for (size_t k = 0; k < function_.arity; ++k) {
    if (!operands[k].has_errors()) continue;
    const double least = site_.facts_of(site_.node.operands[k]).is_nonnegative ? 0 : -kInfinity;
    const double* values = operands[k][kValue];
    const double* errors = operands[k][kWorst];
    for (int64_t i = 0; i < size; ++i) {
      ends[k][0][i] = values[i] - errors[i] < least ? least : values[i] - errors[i];
      ends[k][1][i] = values[i] + errors[i];
    }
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
  for (size_t k = 0; k < count; ++k) {
    const double* errors = operands[moving[k]][kWorst];
    // What may be anything stays so, unless it is a branch that is not taken.
    const bool counts = !function_.has_condition || moving[k] == 0;
    const double share = function_.keeps_error ? 1 : 0;
    for (int64_t i = 0; i < size && counts; ++i) moved.worst[i] += share * errors[i];
    for (int64_t i = 0; i < size && function_.is_wavy; ++i) moved.worst[i] += std::min(errors[i] * errors[i] / 2, 2.0);
  }
}

// At a pole, and beyond the range of a type, sound kernels differ.
NORMCHECK_VECTORIZED void Elementwise::add_own_of_edges(const Operands& operands, Run result, int64_t size,
                                                        double* __restrict own) const {
  if (function_.pole >= 0) {
    const Run x = operands[function_.pole];
    // At infinity, a step of Newton's method multiplies that by 0.
    for (int64_t i = 0; i < size; ++i)
      own[i] = (std::abs(x[kValue][i]) <= error_at(x, i)) | (std::abs(x[kValue][i]) == kInfinity) ? kNaN : own[i];
  }
  const Grid grid = is_storing_ ? grid_->grid() : format("f32").grid();
  const double limit = rounds_ ? grid.highest * (1 + grid.epsilon / 4) : kInfinity;
  const double share_of_error = grid.highest < 0x1p100 ? 1 : 0;
  const double* values = result[kValue];
  const double* carried = result[kWorst];
  double* __restrict states = result[kState];
  for (int64_t i = 0; i < size; ++i) {
    const bool is_beyond = (std::abs(values[i]) + share_of_error * carried[i] >= limit) & is_finite(values[i]);
    const bool is_mask = values[i] + carried[i] < -limit / 2;
    states[i] = is_beyond & is_mask ? kMayBeMinusInfinity : 0;
    own[i] = is_beyond & !is_mask ? kNaN : own[i];
  }
  // What the result is off by is rounded as well.
  const double relative = !rounds_ ? 0 : is_storing_ ? grid.epsilon / 2 : 2 * u;
  const double least = is_storing_ ? grid.least / 2 : 0;
  for (int64_t i = 0; i < size; ++i) {
    const double underflow = std::min(least, std::abs(values[i]) + carried[i]) - std::min(least, std::abs(values[i]));
    own[i] += is_finite(values[i] + carried[i]) ? relative * carried[i] + underflow : 0;
  }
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
    factors[i] = is_finite(factor) ? factor : 0;
  }
  for (int plane = kSample; plane < result.planes; ++plane) {
    double* __restrict to = result[plane];
    const double* first = x[plane];
    const double* second = (has_both ? b : x)[plane];
    for (int64_t i = 0; i < size; ++i) to[i] += factors[i] == 0 ? 0 : factors[i] * first[i] * second[i];
  }
}

// Follows minus infinity in the place of each operand that it may stand for.
void Elementwise::settle_minus_infinity(const Operands& operands, Run result, int64_t at) const {
  const double value = result[kValue][at];
  for (unsigned chosen = 1; chosen < 1U << function_.arity; ++chosen) {
    std::array<double, 3> there{};
    bool may_be = true;
    for (size_t k = 0; k < there.size(); ++k) {
      const bool is_chosen = ((chosen >> k) & 1) != 0;
      const double state = state_at(operands[k], at);
      may_be = may_be && (!is_chosen || (state > 0 && state < kReached));
      there[k] = is_chosen ? -kInfinity : operands[k][kValue][at];
    }
    double other = value;
    if (may_be) function_.value({{there.data(), &there[1], &there[2]}, 1, grid_}, &other);
    if (other == value) continue;
    if (other == -kInfinity && value < 0) {
      result[kState][at] = std::max(result[kState][at], kMayBeMinusInfinity);
    } else {
      result[kWorst][at] += is_finite(other) ? std::abs(other - value) : kNaN;
    }
  }
}

// For an element that has met a NaN or an infinity.
void Elementwise::settle_state(const Operands& operands, Run result, int64_t at) const {
  const double value = result[kValue][at];
  double& worst = result[kWorst][at];
  bool is_reached = false;
  bool has_nan = false;
  bool has_infinity = false;
  for (size_t k = function_.first_value(); k < function_.arity; ++k) {
    const double x = operands[k][kValue][at];
    if (function_.has_condition && error_at(operands[0], at) == 0 && (operands[0][kValue][at] > 0.5) != (k == 1)) {
      const bool spoils = std::isnan(x) || (std::isinf(x) && (x > 0 || is_finite(value)));
      is_reached = is_reached || (function_.name == "masked" && (spoils || state_at(operands[k], at) >= kReached));
      continue;
    }
    is_reached = is_reached || state_at(operands[k], at) >= kReached;
    has_nan = has_nan || std::isnan(x);
    has_infinity = has_infinity || std::isinf(x);
    if (std::isnan(error_at(operands[k], at))) worst = kNaN;
  }
  if (function_.has_condition && error_at(operands[0], at) != 0 && has_nan) worst = kNaN;
  // Another sound way to compute the formula may avoid a NaN that it makes itself, as of 0 / 0.
  if (std::isnan(value) && !has_nan) worst = kNaN;
  // A kernel may skip what it would multiply by zero, and so lose a NaN.
  if (has_nan && function_.name == "mul" && (operands[0][kValue][at] == 0 || operands[1][kValue][at] == 0))
    worst = kNaN;
  const bool makes_nan = std::isnan(value) && function_.kind != FunctionKind::choice;
  // Multiplied out, (a + b) times infinity may be the difference of two infinities.
  is_reached = is_reached || makes_nan || (may_be_regrouped_ && has_infinity && std::isinf(value)) ||
               (std::isnan(worst) && (has_nan || has_infinity));
  settle_minus_infinity(operands, result, at);
  if (is_reached && function_.kind != FunctionKind::test) result[kState][at] = kReached;
}

NORMCHECK_VECTORIZED void Elementwise::simulate(const Operands& operands, Run result, int64_t size,
                                                uint64_t place) const {
  const double* values = result[kValue];
  double* worst = result[kWorst];
  Terms terms;
  Movement moved;
  Scratch& own = terms.own;
  linearize(operands, values, size, terms);
  move_to_corners(operands, values, size, moved);
  std::copy_n(moved.worst.begin(), size, worst);
  add_own_of_edges(operands, result, size, own.data());
  for (int64_t i = 0; i < size; ++i) worst[i] += own[i];

  if (result.samples() > 0) {
    for (int sample = 0; sample < kSamples; ++sample) std::fill_n(result[kSample + sample], size, 0.0);
    const bool jumps = function_.kind >= FunctionKind::step;
    Scratch& rest = moved.worst;  // what the slopes leave over, as at a kink
    for (size_t k = function_.first_value(); k < function_.arity && !jumps; ++k) {
      if (!operands[k].has_errors()) continue;
      Scratch& slopes = moved.rises[k];
      const double* errors = operands[k][kWorst];
      const Scratch& tangents = terms.slopes[k - function_.first_value()];
      for (int64_t i = 0; i < size; ++i) {
        const bool has_slope = (errors[i] > 0) & is_finite(slopes[i]);
        // Where a function levels off within the interval, small errors move it far more than its chord shows.
        const double steeper = std::abs(tangents[i]) * errors[i] - 2 * std::abs(slopes[i]);
        rest[i] += has_slope ? (steeper > 0 ? std::min(steeper, 3 * worst[i]) : 0) - std::abs(slopes[i]) : 0;
        slopes[i] = has_slope ? slopes[i] / errors[i] : 0;
      }
      carry_samples(operands[k], slopes.data(), result, size);
    }
    if (function_.kind == FunctionKind::real || function_.name == "mul" || function_.name == "maximum" ||
        function_.name == "minimum" || function_.name == "abs")
      add_second_order(operands, moved.bends.data(), result, size);
    // A jump happens in full. A bend is reached only at the very end of the operand's interval, and so counts less.
    const double weight = (jumps && !function_.keeps_error) || function_.has_condition ? 1 : 0.35;
    Scratch keys;
    if (function_.name == "anew") {  // it gets as much noise again as it has
      root_mean_square(result, size, own.data());
      for (int64_t i = 0; i < size; ++i) own[i] *= std::numbers::sqrt3;
    }
    for (int64_t i = 0; i < size; ++i) {
      own[i] += weight * std::max(rest[i], 0.0);
      keys[i] = is_storing_ ? values[i] : std::abs(values[i]) + 0.618 * std::abs(operands[0].data[i]) + own[i];
    }
    add_noise(result, size, {own.data(), keys.data(), is_storing_ ? grid_->precision : 24, is_storing_ ? 0 : 0.5},
              site_.node.index, place);
    // Values that underflow all move towards zero, so their errors do not cancel.
    const double least = is_storing_ ? grid_->grid().least : 0;
    for (int sample = 0; sample < kSamples && least > kFlush; ++sample) {
      double* deviations = result[kSample + sample];
      for (int64_t i = 0; i < size; ++i) deviations[i] -= std::abs(values[i]) < least ? values[i] : 0;
    }
    tighten_by_samples(result, size);
  }

  Scratch irregular;
  for (int64_t i = 0; i < size; ++i) irregular[i] = 0 * values[i];
  for (size_t k = 0; k < function_.arity; ++k) {
    for (int64_t i = 0; i < size; ++i) irregular[i] += 0 * operands[k][kValue][i];
    for (int64_t i = 0; i < size && operands[k].has_errors(); ++i) irregular[i] += operands[k][kState][i];
  }
  for (int64_t i = 0; i < size; ++i) {
    if (irregular[i] != 0) settle_state(operands, result, i);
  }
}

}  // namespace normcheck::formula
