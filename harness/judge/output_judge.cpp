#include "harness/judge/output_judge.h"

#include <fmt/core.h>

#include <stdexcept>

#include "reference/description/rounding.h"
#include "support/changed.h"
#include "support/vectorized.h"

namespace normcheck {

constexpr size_t kLongestRun = 256;

struct OutputJudge::Survey {
  bool all_pass;  // beyond run: no tie, NaN or infinity among them
  double score;
  double ulps;
  double distance;
};

// Neighbouring elements that share a scale, counted in codes.
struct OutputJudge::Run {
  NORMCHECK_VECTORIZED void fill(const Expected& expected, Scale scale, double zero) {
    const double per_code = 1 / scale.value;
    const double relative = scale.factors * scaling_error(scale.value);
    const double absolute = kFlush * per_code + zero_point_error(zero);
    in_codes = {per_code, relative, absolute};
    for (size_t i = 0; i < size; ++i) {
      got[i] -= zero;
      value[i] = expected.value[i] * per_code;
      const double bound = expected.error[i] * per_code + relative * std::abs(value[i]) + absolute;
      error[i] = expected.error[i] == kAnything ? kAnything : bound;
    }
    std::fill_n(allowance.begin(), size, 0);
    for (size_t i = 0; i < expected.allowance.size(); ++i) allowance[i] = expected.allowance[i] * per_code;
  }

  [[nodiscard]] double cleared(const Expected& expected, size_t i) const {
    return expected.cleared[i] * in_codes[0] + (in_codes[1] == 0 ? 0 : in_codes[1] * std::abs(value[i])) + in_codes[2];
  }

  [[nodiscard]] NORMCHECK_VECTORIZED bool passes_sieve(Grid grid, Records records) const {
    std::array<double, kLongestRun> target;  // a code that saturates as it should is exactly right
    for (size_t i = 0; i < size; ++i) {
      const double held = std::min(std::max(value[i], grid.lowest), grid.highest);
      target[i] = (grid.saturates & (got[i] == held)) ? held : value[i];
    }
    return is_unremarkable(grid, got.data(), {{target.data(), size}, {error.data(), size}, {allowance.data(), size}},
                           records);
  }

  // Doubles that are not negative order as their bits do, and the maximum of integers vectorizes.
  [[nodiscard]] NORMCHECK_VECTORIZED Survey survey(Grid grid, bool is_plain) const {
    const auto bits = [](double number) { return std::bit_cast<int64_t>(number); };
    const auto number = [](int64_t pattern) { return std::bit_cast<double>(pattern); };
    int64_t score = 0;
    int64_t ulps = 0;
    int64_t distance = 0;
    for (size_t i = 0; i < size; ++i) {
      const double excess = distance_from_cell(grid, got[i], value[i], 0x1p-30) - allowance[i];
      // One addition or product of short numbers often ends on a tie, and the even neighbour is then exactly right.
      const double pairs = got[i] / (2 * grid.ulp(got[i]));
      const bool is_even_tie =
          is_plain & (distance_from_cell(grid, got[i], value[i]) == 0) & (pairs + 0x1.8p52 - 0x1.8p52 == pairs);
      score = std::max(score, bits(is_even_tie ? 0 : excess < kInfinity ? excess / error[i] : kInfinity));
      const double held = grid.saturates ? std::min(std::max(value[i], grid.lowest), grid.highest) : value[i];
      const double apart = std::abs(got[i] - held);
      const bool counts = apart < kInfinity;
      distance = std::max(distance, bits(counts ? apart : 0));
      ulps = std::max(ulps, bits(counts ? apart / grid.ulp(held) : 0));
      score = std::max(score, bits(std::abs(error[i] + allowance[i]) < kInfinity ? 0 : kInfinity));
    }
    return {number(score) < 1, number(score), number(ulps), number(distance)};
  }

  size_t size;
  std::array<double, 3> in_codes;  // an error is times the first, plus the second times the value, plus the third
  alignas(64) std::array<double, kLongestRun> got;
  std::array<double, kLongestRun> value;
  std::array<double, kLongestRun> error;
  std::array<double, kLongestRun> allowance;
};

OutputJudge::OutputJudge(const Stored& output, std::span<const Stored> tensors)
    : name(output.name),
      output_(output),
      tensors_(tensors),
      grid_(output.tensor->format->grid()),
      bluntness_(output.tensor->rows) {
  if (const std::optional<Coding>& coding = output.tensor->coding) {
    zero_ = coding->zero;
    grid_ = coding->grid(*output.tensor->format);
    block_ = coding->block;
  }
  blanks_ = {Blank{-zero_}, Blank{.value = kNaN, .fails = !output.tensor->format->has_nan()}};
}

template <class Use>
void OutputJudge::for_runs(int64_t first, const Expected& expected, Use use) const {
  const int64_t cols = output_.tensor->width();
  const auto size = static_cast<int64_t>(expected.value.size());
  if (first + size > output_.tensor->rows * cols)
    throw std::logic_error("the reference gave more than all of " + std::string(name));
  int64_t row = first / cols;
  int64_t col = first % cols;
  for (int64_t start = 0, count = 0; start < size; start += count, col += count) {
    if (col == cols) std::tie(row, col) = std::pair(row + 1, 0);
    count = std::min({int64_t{kLongestRun}, cols - col, size - start});
    if (block_ != 0) count = std::min(count, block_ - col % block_);
    use(row, col, expected.part(start, count));
  }
}

void OutputJudge::add(int64_t row, const Expected& expected) {
  for_runs(row * output_.tensor->width(), expected,
           [&](int64_t its_row, int64_t col, const Expected& run) { add_run(its_row, col, run); });
  seen_ += std::ssize(expected.value);
}

void OutputJudge::screen(int64_t first, const Expected& expected, const std::function<void(Uncleared)>& note) {
  for_runs(first, expected, [&](int64_t row, int64_t col, const Expected& run) {
    const double excess = add_run(row, col, run, true);
    if (excess > 0) note({row * output_.tensor->width() + col, std::ssize(run.value), excess});
  });
  seen_ += std::ssize(expected.value);
}

void OutputJudge::settle(const Uncleared& run, const std::function<Expected(std::span<const double> got)>& simulate) {
  const int64_t cols = output_.tensor->width();
  std::vector<double> got(run.size);
  output_.load(run.first / cols, run.first % cols, got);
  add_run(run.first / cols, run.first % cols, simulate(got));
}

void OutputJudge::append(const OutputJudge& later) {
  const Result& theirs = later.result_;
  const bool is_unwritten = theirs.cause == cause::kUnwritten && result_.cause != cause::kUnwritten;
  const bool is_worse =
      theirs.worst.row >= 0 && (theirs.score > result_.score || result_.worst.row < 0 || is_unwritten);
  if (is_worse) std::tie(result_.score, result_.worst) = std::tie(theirs.score, theirs.worst);
  if (theirs.verdict > result_.verdict || (is_worse && theirs.verdict == Verdict::fail))
    std::tie(result_.verdict, result_.cause) = std::tie(theirs.verdict, theirs.cause);
  result_.max_ulp = std::max(result_.max_ulp, theirs.max_ulp);
  result_.max_abs = std::max(result_.max_abs, theirs.max_abs);
  result_.has_compared |= theirs.has_compared;
  for (size_t i = 0; i < blanks_.size(); ++i) {
    blanks_[i].fails |= later.blanks_[i].fails;
    blanks_[i].is_answer &= later.blanks_[i].is_answer;
  }
  seen_ += later.seen_;
  unbounded_ += later.unbounded_;
  bluntness_.append(later.bluntness_);
}

void OutputJudge::note_sizes(int64_t row, int64_t col, const Run& run, const Expected& expected) {
  if (expected.status > BoundStatus::tainted) return;
  bluntness_.add(row, col, expected);
  for (size_t i = 0; i < run.size && !result_.has_compared; ++i)
    result_.has_compared = std::isfinite(run.got[i]) && std::isfinite(expected.value[i]);
}

// Whether the run breaks no record. If it may, it is filled.
bool OutputJudge::sifts(Run& run, const Expected& expected, Scale scale, bool only_passes) const {
  const bool is_plain = scale.value == 1 && zero_ == 0 && !grid_.saturates;
  const bool may_skip = expected.status <= BoundStatus::tainted && result_.worst.row >= 0 && blanks_fail() &&
                        (only_passes || expected.cleared.empty());
  Records so_far = records(scale.value);
  if (only_passes) so_far.score = std::min(2 * so_far.score, 0.999);
  if (may_skip && is_plain && is_unremarkable(grid_, run.got.data(), expected, so_far)) return true;
  run.fill(expected, scale, zero_);
  return may_skip && !is_plain && run.passes_sieve(grid_, so_far);
}

double OutputJudge::add_run(int64_t row, int64_t col, const Expected& expected, bool only_passes) {
  Run run;
  run.size = expected.value.size();
  if (output_.tensor->format->packing == 1) output_.prefetch(row + 1, col, std::ssize(expected.value));
  output_.load(row, col, {run.got.data(), run.size});
  const Scale product = scale_at(tensors_, *output_.tensor, row, col);
  const double scale = product.value;
  if (!(scale > 0 && std::isfinite(scale))) {
    const auto is_number = [](double code) { return std::isfinite(code); };
    if (only_passes && !std::all_of(run.got.begin(), run.got.begin() + run.size, is_number)) return 1;
    add_unscaled(row, col, run, expected, product);
    return 0;
  }

  bool is_dull = sifts(run, expected, product, only_passes);
  if (!is_dull && expected.status <= BoundStatus::tainted) {
    const Survey survey = run.survey(grid_, !output_.tensor->coding && !grid_.saturates);
    result_.max_ulp = std::max(result_.max_ulp, survey.ulps);
    result_.max_abs = std::max(result_.max_abs, survey.distance * scale);
    const double excess = only_passes && !survey.all_pass ? excess_of(row, col, run, survey) : 0;
    if (excess > 0) return excess;
    const double score = only_passes ? survey.score / 2 : expected.cleared.empty() ? survey.score : kInfinity;
    is_dull = survey.all_pass && score <= result_.score && result_.worst.row >= 0;
  }
  note_sizes(row, col, run, expected);
  if (!blanks_fail()) try_blanks(run, expected);
  if (!is_dull) examine(row, col, run, expected, scale);
  return 0;
}

// An unwritten element comes first, and then one that is not finite.
double OutputJudge::excess_of(int64_t row, int64_t col, const Run& run, const Survey& survey) const {
  constexpr double kNotFinite = 1e300;
  if (survey.score > 1.001 && survey.score < kNotFinite) return survey.score;
  double excess = 0;
  for (size_t i = 0; i < run.size; ++i) {
    if (is_unset(run.value[i])) continue;
    if (std::isnan(run.got[i]) && output_.is_poison(row, col + static_cast<int64_t>(i))) return kInfinity;
    const ElementVerdict judged = judge_element(*output_.tensor->format, grid_, run.got[i], run.value[i], run.error[i],
                                                run.allowance[i], BoundStatus::decided);
    if (judged.verdict != Verdict::pass) excess = std::max({excess, std::min(judged.score, kNotFinite), 1.0});
  }
  return excess;
}

// A formula's score is 1/2 at the end of what its screen clears, and rises evenly from there to 1 at its full bound.
ElementVerdict OutputJudge::judged_at(const Run& run, const Expected& expected, size_t element) const {
  const auto within = [&](double error, BoundStatus status) {
    return judge_element(*output_.tensor->format, grid_, run.got[element], run.value[element], error,
                         run.allowance[element], status);
  };
  const double error = run.error[element];
  if (expected.cleared.empty()) return within(error, expected.status_of(element));
  const double cleared = run.cleared(expected, element);
  ElementVerdict judged = within(cleared, BoundStatus::decided);
  if (judged.verdict == Verdict::pass) return changed(judged, &ElementVerdict::score, judged.score / 2);
  judged = within(error, expected.status_of(element));
  if (judged.verdict == Verdict::pass && judged.score > 0 && error > cleared)
    judged.score = std::clamp(0.5 + 0.5 * (judged.score * error - cleared) / (error - cleared), 0.5, 1.0);
  return judged;
}

// Under a scale of 0 every finite code means 0. That is right for zeros, and for a group whose scale is a code that has
// underflowed, since that scale has its own verdict. But a code that is not finite spoils whatever reads it.
void OutputJudge::add_unscaled(int64_t row, int64_t col, const Run& run, const Expected& expected, Scale scale) {
  if (scale.value != 0) return leave_undecided(run.size, cause::kNoScale);
  for (size_t i = 0; i < run.size; ++i) {
    const bool must_be_finite = expected.status == BoundStatus::decided;
    if (must_be_finite && std::isfinite(expected.value[i]) && expected.error[i] != kAnything &&
        !std::isfinite(run.got[i]) && result_.score < kInfinity) {
      result_.worst = {row, col + static_cast<int64_t>(i), run.got[i], expected.value[i], expected.error[i], 0, 0};
      std::tie(result_.verdict, result_.cause, result_.score) = std::tuple(Verdict::fail, cause::kNotFinite, kInfinity);
    }
    if (expected.value[i] != 0 && scale.factors == 1) leave_undecided(1, cause::kNoScale);
  }
}

Records OutputJudge::records(double scale) const {
  const double score = std::min(result_.score, result_.verdict == Verdict::fail ? 1e30 : 0.999);
  constexpr double kBelow = 1 - 0x1p-40;  // for the roundings of the products
  return {score * kBelow, result_.max_ulp, scale == 1 ? result_.max_abs : result_.max_abs / scale * kBelow};
}

void OutputJudge::examine(int64_t row, int64_t col, const Run& run, const Expected& expected, double scale) {
  for (size_t i = 0; i < run.size; ++i, ++col) {
    if (is_unset(expected.value[i])) continue;
    ElementVerdict judged = judged_at(run, expected, i);
    const bool is_unwritten = std::isnan(run.got[i]) && output_.is_poison(row, col);
    if (is_unwritten) judged = {Verdict::fail, cause::kUnwritten, kInfinity, judged.low, judged.high};
    if (judged.verdict == Verdict::undecided) {
      leave_undecided(1, judged.cause);
    } else if (judged.score > result_.score || result_.worst.row < 0 ||
               (is_unwritten && result_.cause != cause::kUnwritten)) {
      result_.score = judged.score;
      result_.worst = {row,
                       col,
                       run.got[i] * scale,
                       expected.value[i],
                       run.error[i] * scale,
                       judged.low * scale,
                       judged.high * scale};
      if (!expected.cleared.empty()) result_.worst.margin = std::max(run.error[i] / run.cleared(expected, i), 1.0);
      if (judged.verdict != Verdict::fail) continue;
      result_.verdict = Verdict::fail;
      result_.cause = judged.cause;
    }
  }
}

void OutputJudge::try_blanks(const Run& run, const Expected& expected) {
  const Format& format = *output_.tensor->format;
  for (size_t i = 0; i < run.size && !blanks_fail(); ++i) {
    if (is_unset(expected.value[i])) continue;
    const double answer = grid_.round(run.value[i]);
    for (Blank& blank : blanks_) {
      blank.is_answer = blank.is_answer && (std::isnan(blank.value) ? !std::isfinite(answer) : answer == blank.value);
      blank.fails = blank.fails || judge_element(format, grid_, blank.value, run.value[i], run.error[i],
                                                 run.allowance[i], expected.status_of(i))
                                           .verdict == Verdict::fail;
    }
  }
}

void OutputJudge::leave_undecided(size_t elements, std::string_view cause) {
  unbounded_ += static_cast<int64_t>(elements);
  if (result_.verdict >= Verdict::undecided) return;
  result_.verdict = Verdict::undecided;
  result_.cause = cause;
}

void OutputJudge::fail_for(const Gain& gain) {
  std::tie(result_.verdict, result_.cause, result_.worst) = std::tuple(Verdict::fail, cause::kGain, Element());
  result_.score = std::abs(gain.found) / gain.allowed;
  result_.note = fmt::format("its elements are too {} by {:.2g}% on average, where its sums in 16 bits explain {:.2g}%",
                             gain.found > 0 ? "large" : "small", 100 * std::abs(gain.found), 100 * gain.allowed);
}

Result OutputJudge::result() const {
  const int64_t elements = output_.tensor->rows * output_.tensor->width();
  if (sees_all && seen_ != elements) throw std::logic_error("the reference did not cover all of " + std::string(name));
  Result result = result_;
  if (!sees_all && result.note.empty())
    result.note = fmt::format("a sample of {} of its {} elements was judged", seen_, elements);
  const bool admits_blank =
      std::ranges::any_of(blanks_, [](const Blank& blank) { return !blank.fails && !blank.is_answer; });
  const bool may_be_blunt = !blanks_[0].is_answer;
  const int64_t blunt = may_be_blunt ? bluntness_.blunt_elements() : 0;
  // Scattered ones lie at a pole or near a tie, where either side is right.
  const bool is_blunt = static_cast<double>(blunt) > std::max((1 - kNearlyAll) * static_cast<double>(seen_), 1.0) ||
                        (may_be_blunt && bluntness_.has_blunt_stretch());
  if (result.verdict == Verdict::pass && (admits_blank || is_blunt)) {
    result.verdict = Verdict::undecided;
    result.cause = admits_blank ? cause::kAdmitsBlank : cause::kTooWide;
  }
  const double undecided = static_cast<double>(unbounded_ + blunt) / static_cast<double>(std::max<int64_t>(seen_, 1));
  result.decided = admits_blank && result.verdict == Verdict::undecided ? 0 : 1 - undecided;
  if (output_.accumulated && result.worst.row >= 0)
    result.worst.start = output_.start(result.worst.row)[result.worst.col];
  return result;
}

}  // namespace normcheck
