#include "harness/diagnosis/explanations/proof.h"

#include "harness/judge/element.h"
#include "support/input_error.h"
#include "support/interrupt.h"

namespace normcheck {
namespace {

using Patterns = std::span<const ErrorPattern* const>;

// The least squares of a gain and a shift that take the values to the nearest reals that round to the kernel's.
std::pair<double, double> gain_and_shift(const ErrorPattern& pattern, const std::vector<double>& values,
                                         const std::vector<double>& shifted) {
  const Grid grid = pattern.output.tensor->format->grid();
  std::array<double, 5> sums{};
  auto& [gg, gs, ss, ge, se] = sums;  // of the products of what the gain moves, what the shift moves, and the error
  for (size_t i = 0; i < values.size(); ++i) {
    const double distance = distance_from_cell(grid, pattern.got[i], values[i]) / pattern.units[i];
    if (!(distance > 0 && distance < kInfinity)) continue;
    const double g = pattern.exact[i] / pattern.units[i];
    const double s = shifted[i % shifted.size()] / pattern.units[i];
    const double e = std::copysign(distance, pattern.got[i] - values[i]);
    sums = {gg + g * g, gs + g * s, ss + s * s, ge + g * e, se + s * e};
  }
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
  std::vector<double> values = pattern.exact;
  Likeness best = pattern.likeness_to(values);
  for (int round = 0; round < kRounds; ++round) {
    const auto [gain, shift] = gain_and_shift(pattern, values, shifted);
    if (!(std::abs(gain) < kMostGain)) break;
    for (size_t i = 0; i < values.size(); ++i)
      values[i] += gain * pattern.exact[i] + shift * shifted[i % shifted.size()];
    best.misfit = std::min(best.misfit, pattern.likeness_to(values).misfit);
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

// Rows are added up in blocks in f32, the blocks of each part in 16 bits, and the parts in f32 again.
struct Order {
  Grid grid;
  size_t block = 1;
  size_t parts = 1;
  bool rounds_blocks = false;
};

std::vector<Order> common_orders() {
  std::vector<Order> orders;
  for (const Grid& grid : {format("bf16").grid(), format("f16").grid()}) {
    for (size_t block = 1; block <= 1024; block *= 2) {
      for (const bool rounds_blocks : {false, true}) orders.push_back({grid, block, 1, rounds_blocks});
    }
    for (const size_t threads : {2, 4, 6, 8, 12, 16, 24, 32, 48, 64}) orders.push_back({grid, 1, threads});
  }
  return orders;
}

// The exact sums of no row, of the first, of the first two, and so on, one after the other.
std::vector<double> running_sums(const ErrorPattern& pattern) {
  const Problem problem =
      pattern.problem.has("reduction") ? pattern.problem.with({{"reduction", "sum"}}) : pattern.problem;
  StoredInputs inputs(pattern.answer.tensors);
  std::vector<double> sums(pattern.got.size());
  const Sink sink = [&](std::string_view name, const Expected& expected) {
    if (name == pattern.output.name) sums.insert(sums.end(), expected.value.begin(), expected.value.end());
  };
  const Contract contract;
  const std::unique_ptr<Reference> reference = problem.op().reference.fast(problem, contract, inputs);
  reference->focus({{std::string(pattern.output.name)}, false});
  for (int64_t row = 0; row < problem.rows(); ++row) {
    reference->row(row, sink);
    reference->finish(sink);
  }
  return sums;
}

std::vector<double> summed_in_order(const Order& order, const std::vector<double>& sums, const ErrorPattern& pattern) {
  const size_t width = pattern.got.size();
  const size_t rows = sums.size() / width - 1;
  const size_t part = (rows + order.parts - 1) / order.parts;
  std::vector<double> totals(width);
  for (size_t first = 0; first < rows; first += part) {
    std::vector<double> partial(width);
    for (size_t row = first; row < std::min(first + part, rows); row += order.block) {
      const size_t end = std::min(row + order.block, rows);
      for (size_t i = 0; i < width; ++i) {
        const double term = sums[end * width + i] - sums[row * width + i];
        partial[i] = order.grid.round(partial[i] + (order.rounds_blocks ? order.grid.round(term) : term));
      }
    }
    std::ranges::transform(totals, partial, totals.begin(), std::plus());
  }
  if (width == 1 && sums.back() != 0) totals[0] *= pattern.exact[0] / sums.back();  // a loss may be a mean
  return totals;
}

// One wide case will do, since terms that are themselves a little off spoil the others. A loss is one number, which
// some order matches by luck, so there one order must match several.
bool are_of_narrow_sum(Patterns patterns) {
  constexpr double kFewestLosses = 3;
  constexpr int64_t kAffordable = 1 << 21;  // elements
  const std::vector<Order> orders = common_orders();
  std::vector<Likeness> overall(orders.size());
  for (const ErrorPattern* pattern : patterns) {
    if (pattern->got.empty() || pattern->problem.rows() * std::ssize(pattern->got) > kAffordable) continue;
    const std::vector<double> sums = running_sums(*pattern);
    for (size_t i = 0; i < orders.size(); ++i) {
      throw_if_interrupted();
      const Likeness likeness = pattern->likeness_to(summed_in_order(orders[i], sums, *pattern));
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
    case Proof::narrow_sum: return are_of_narrow_sum(patterns);
  }
  return true;
}

}  // namespace normcheck
