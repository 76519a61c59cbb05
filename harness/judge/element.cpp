#include "harness/judge/element.h"

namespace normcheck {
namespace {

// Where no bound holds, a sound kernel still gives a number, though in a narrow type perhaps one that overflows.
ElementVerdict judge_unbounded(const Grid& grid, double got, double value) {
  const bool impossible = std::isnan(got) || (std::isinf(got) && grid.highest > 0x1p100);
  if (impossible && std::isfinite(value))
    return {Verdict::fail, cause::kNotFinite, kInfinity, grid.lowest, grid.highest};
  return {Verdict::undecided, cause::kTooWide};
}

std::string_view cause_of(double got, double rounded) {
  if (std::isfinite(got) == std::isfinite(rounded)) return cause::kWrongValue;
  return std::isfinite(got) ? cause::kHidesNonFinite : cause::kNotFinite;
}

}  // namespace

ElementVerdict judge_element(const Format& format, const Grid& grid, double got, double value, double error,
                             double allowance, BoundStatus status) {
  if (status == BoundStatus::overflows) return {Verdict::undecided, cause::kMayOverflow};
  // Integers and fp4 have no way to say NaN, so any code may stand for one.
  if (admits_nan(status) && (!std::isfinite(got) || !format.has_nan())) return {.low = got, .high = got};
  if (error == kAnything && !(std::isnan(value) && std::isnan(got))) return {Verdict::undecided, cause::kMayOverflow};
  if (std::isnan(value)) {
    if (std::isnan(got) || !format.has_nan()) return {.low = got, .high = got};
    return {Verdict::fail, cause_of(got, value), kInfinity, kNaN, kNaN};
  }
  const double slack = std::isinf(value) ? 0 : error + allowance;
  if (!std::isfinite(slack)) return judge_unbounded(grid, got, value);

  ElementVerdict judged{.low = grid.round(value - slack), .high = grid.round(value + slack)};
  // Without an infinity, NaN is how a format says that it overflowed.
  const bool overflowed =
      std::isnan(got) && !format.has_infinity() && (std::isinf(judged.low) || std::isinf(judged.high));
  const bool passes = overflowed || (judged.low <= got && got <= judged.high);
  if (passes && (!std::isfinite(got) || got == grid.round(value))) return judged;

  const bool comparable = std::isfinite(got) && std::isfinite(value);
  const double score = comparable ? std::max(distance_from_cell(grid, got, value) - allowance, 0.0) / error : kInfinity;
  // The interval decides. Only on a tie can the score say otherwise, and then it is made to agree.
  judged.score = passes ? std::min(score, 1.0) : std::max(score, 1.001);
  if (passes) return judged;
  judged.verdict = Verdict::fail;
  judged.cause = cause_of(got, grid.round(value));
  return judged;
}

}  // namespace normcheck
