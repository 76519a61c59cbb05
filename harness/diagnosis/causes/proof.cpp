#include "harness/diagnosis/causes/proof.h"

#include "harness/judge/element.h"
#include "support/input_error.h"
#include "support/interrupt.h"

namespace normcheck {
namespace {

using Patterns = std::span<const ErrorPattern* const>;

// The least squares of a gain and a shift that take the values to the nearest reals that round to the kernel's.
std::pair<double, double> gain_and_shift(const ErrorPattern& pattern, const std::vector<double>& values,
                                         const std::vector<double>& shifted, bool has_gain) {
  const Grid grid = pattern.output.tensor->format->grid();
  std::array<double, 5> sums{};
  auto& [gg, gs, ss, ge, se] = sums;  // of the products of what the gain moves, what the shift moves, and the error
  for (size_t i = 0; i < values.size(); ++i) {
    // A little past the tie, at which chance would decide.
    const double distance = distance_from_cell(grid, pattern.got[i], values[i], 0x1p-20) / pattern.units[i];
    if (!(distance > 0 && distance < kInfinity)) continue;
    const double g = has_gain ? pattern.exact[i] / pattern.units[i] : 0;
    const double s = shifted[i % shifted.size()] / pattern.units[i];
    const double e = std::copysign(distance, pattern.got[i] - values[i]);
    sums = {gg + g * g, gs + g * s, ss + s * s, ge + g * e, se + s * e};
  }
  if (gg == 0) return {0, se / ss};
  const double determinant = gg * ss - gs * gs;
  const double shift = determinant > 1e-9 * gg * ss ? (gg * se - gs * ge) / determinant : 0;
  return {(ge - shift * gs) / gg, shift};
}

// A gain that is small beside a step of the output moves only a few elements. Each round fits those that are still off.
Likeness likeness_to_gain(const ErrorPattern& pattern) {
  constexpr int kRounds = 8;
  constexpr double kMostGain = 0.1;  // more is no rival, since an overflow gives that too
  // A norm's gain spares its beta.
  std::vector<double> shifted = CallTensors{pattern.problem, pattern.answer.tensors, pattern.output}.stored("beta");
  if (shifted.empty()) shifted = {1};
  Likeness best = pattern.likeness_to(pattern.exact);
  for (const bool has_gain : {true, false}) {
    std::vector<double> values = pattern.exact;
    for (int round = 0; round < kRounds; ++round) {
      const auto [gain, shift] = gain_and_shift(pattern, values, shifted, has_gain);
      if (!(std::abs(gain) < kMostGain && std::isfinite(shift))) break;
      for (size_t i = 0; i < values.size(); ++i)
        values[i] += gain * pattern.exact[i] + shift * shifted[i % shifted.size()];
      best.misfit = std::min(best.misfit, pattern.likeness_to(values).misfit);
    }
  }
  return best;
}

// Each row rounds in its own way, where a wrong eps, count or constant is the same for all rows that are alike.
bool are_scattered(Patterns patterns, int fewest_cases) {
  constexpr double kLeastLeft = 0.2;  // cutting off errs always one way, and still leaves a quarter
  Likeness likeness;
  int cases = 0;
  for (const ErrorPattern* pattern : patterns) {
    const double rows = static_cast<double>(pattern->got.size()) / static_cast<double>(pattern->output.tensor->width());
    if (!(rows > 1)) continue;
    const Likeness one = likeness_to_gain(*pattern);
    likeness += {one.weight, one.misfit * rows / (rows - 1)};  // the gain takes up one row's worth of any errors
    ++cases;
  }
  return cases >= fewest_cases && likeness.unexplained() > kLeastLeft;
}

// Whether each row can be brought to the kernel's by another rstd, as far as there are errors to tell by.
bool are_of_rstd(Patterns patterns) {
  constexpr double kMostLeftByRstd = 0.3;
  const formula::Mutation larger = *with_values({{kRadicand, "it * 0.999"}}).lines;
  Likeness likeness;
  for (const ErrorPattern* pattern : patterns) {
    std::vector<double> values = pattern->got.empty() ? std::vector<double>() : pattern->values_of(larger);
    const auto width = static_cast<size_t>(pattern->output.tensor->width());
    for (size_t first = 0; first < values.size(); first += width) {
      double moved = 0;
      double weight = 0;
      for (size_t i = first; i < first + width; ++i) {
        const double lever = (values[i] -= pattern->exact[i]) / pattern->units[i];
        const double error = (pattern->got[i] - pattern->exact[i]) / pattern->units[i];
        if (std::isfinite(lever * error))
          std::tie(moved, weight) = std::pair(moved + lever * error, weight + lever * lever);
      }
      for (size_t i = first; i < first + width; ++i) values[i] = pattern->exact[i] + values[i] * moved / weight;
      for (size_t i = first; i < first + width; ++i)
        values[i] = std::isfinite(pattern->got[i] + values[i]) ? values[i] : pattern->got[i];
    }
    likeness += pattern->likeness_to(values);
  }
  return likeness.weight == 0 || likeness.unexplained() < kMostLeftByRstd;
}

std::vector<formula::Mutation> common_orders() {
  constexpr auto kKind = formula::Mutation::Kind::narrow_columns;
  std::vector<formula::Mutation> orders;
  for (const Format* type : {&format("bf16"), &format("f16")}) {
    for (size_t block = 1; block <= 1024; block *= 2) {
      for (const bool rounds_blocks : {false, true})
        orders.push_back({.kind = kKind, .order = {type, block, 1, rounds_blocks}});
    }
    for (const size_t threads : {2, 4, 6, 8, 12, 16, 24, 32, 48, 64})
      orders.push_back({.kind = kKind, .order = {type, 1, threads}});
  }
  return orders;
}

// One wide case will do, since terms that are themselves a little off spoil the others. A loss is one number, which
// some order matches by luck, so there one order must match several.
bool are_of_narrow_sum(Patterns patterns) {
  constexpr double kFewestLosses = 3;
  constexpr int64_t kAffordable = 1 << 21;  // elements
  const std::vector<formula::Mutation> orders = common_orders();
  std::vector<Likeness> overall(orders.size());
  for (const ErrorPattern* pattern : patterns) {
    if (pattern->got.empty() || pattern->problem.rows() * pattern->problem.cols() > kAffordable) continue;
    for (size_t i = 0; i < orders.size(); ++i) {
      throw_if_interrupted();
      const Likeness likeness = pattern->likeness_to(pattern->values_of(orders[i]));
      if (likeness.reproduces()) return true;
      overall[i] += likeness;
    }
  }
  return std::ranges::any_of(
      overall, [](const Likeness& one) { return one.weight >= kFewestLosses && one.unexplained() < kNextToNothing; });
}

}  // namespace

bool bear_out(Patterns patterns, Proof proof) {
  constexpr int kSeveral = 3;
  switch (proof) {
    case Proof::none: break;
    case Proof::no_gain: return are_scattered(patterns, 0);
    case Proof::scatter: return are_scattered(patterns, kSeveral);
    case Proof::of_rstd: return are_scattered(patterns, 0) && are_of_rstd(patterns);
    case Proof::scatter_of_rstd: return are_scattered(patterns, kSeveral) && are_of_rstd(patterns);
    case Proof::narrow_columns: return are_of_narrow_sum(patterns);
  }
  return true;
}

}  // namespace normcheck
