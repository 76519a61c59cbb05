#include "harness/judge/output_judge.h"

#include <stdexcept>

#include "reference/bound/rounding.h"
#include "support/vectorized.h"

namespace normcheck {

constexpr size_t kLongestRun = 256;

// Neighbouring elements that share a scale, counted in codes.
struct OutputJudge::Run {
  struct Survey {
    bool all_pass;  // beyond doubt: no tie, NaN or infinity among them
    double score;
    double ulps;
    double distance;
  };

  NORMCHECK_VECTORIZED void fill(const Expected& expected, Scale scale, double zero) {
    const double per_code = 1 / scale.value;
    const double relative = scale.factors * scaling_error(scale.value);
    const double absolute = kFlush * per_code + zero_point_error(zero);
    for (size_t i = 0; i < size; ++i) {
      got[i] -= zero;
      value[i] = expected.value[i] * per_code;
      const double bound = expected.error[i] * per_code + relative * std::abs(value[i]) + absolute;
      error[i] = expected.error[i] == kAnything ? kAnything : bound;
    }
    std::fill_n(allowance.begin(), size, 0);
    for (size_t i = 0; i < expected.allowance.size(); ++i) allowance[i] = expected.allowance[i] * per_code;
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
  [[nodiscard]] NORMCHECK_VECTORIZED Survey survey(Grid grid) const {
    const auto bits = [](double number) { return std::bit_cast<int64_t>(number); };
    const auto number = [](int64_t pattern) { return std::bit_cast<double>(pattern); };
    int64_t score = 0;
    int64_t ulps = 0;
    int64_t distance = 0;
    for (size_t i = 0; i < size; ++i) {
      const double excess = distance_from_cell(grid, got[i], value[i], 0x1p-30) - allowance[i];
      score = std::max(score, bits(excess < error[i] ? excess / error[i] : kInfinity));
      const double held = grid.saturates ? std::min(std::max(value[i], grid.lowest), grid.highest) : value[i];
      const double apart = std::abs(got[i] - held);
      const bool counts = apart < kInfinity;
      distance = std::max(distance, bits(counts ? apart : 0));
      ulps = std::max(ulps, bits(counts ? apart / grid.ulp(held) : 0));
      score = std::max(score, bits(error[i] + allowance[i] < kInfinity ? 0 : kInfinity));
    }
    return {number(score) < 1, number(score), number(ulps), number(distance)};
  }

  size_t size;
  std::array<double, kLongestRun> got;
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

void OutputJudge::add(int64_t row, const Expected& expected) {
  const int64_t cols = output_.tensor->width();
  const auto size = static_cast<int64_t>(expected.value.size());
  if (row * cols + size > output_.tensor->rows * cols)
    throw std::logic_error("the reference gave more than all of " + std::string(name));
  for (int64_t start = 0, count = 0; start < size; start += count) {
    count = std::min<int64_t>(kLongestRun, cols - start % cols);
    if (block_ != 0) count = std::min(count, block_ - start % cols % block_);
    const auto part = [&](std::span<const double> all) { return all.empty() ? all : all.subspan(start, count); };
    add_run(row + start / cols, start % cols,
            {part(expected.value), part(expected.error), part(expected.allowance), expected.status});
  }
  seen_ += size;
}

bool OutputJudge::clears(int64_t row, const Outline& outline) {
  has_outlines_ = has_outlines_ || !outline.x.empty();
  if (outline.x.empty() || output_.tensor->coding || output_.accumulated || grid_.saturates) return false;
  if (result_.worst.row < 0 || !result_.has_compared || !blanks_fail()) return false;
  const bool is_like_first = tensors_.front().tensor->cols == output_.tensor->cols;
  std::array<double, kLongestRun> got;
  for (size_t start = 0; start < outline.x.size(); start += got.size()) {
    const std::span run(got.data(), std::min(got.size(), outline.x.size() - start));
    output_.prefetch(row + 1, static_cast<int64_t>(start), std::ssize(run));
    if (is_like_first) tensors_.front().prefetch(row + 1, static_cast<int64_t>(start), std::ssize(run));
    output_.load(row, static_cast<int64_t>(start), run);
    if (!is_unremarkable(grid_, run, outline, start, records(1))) return false;
  }
  return true;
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
  has_outlines_ |= later.has_outlines_;
}

void OutputJudge::add_run(int64_t row, int64_t col, const Expected& expected) {
  Run run;
  run.size = expected.value.size();
  if (output_.tensor->format->packing == 1) output_.prefetch(row + 1, col, std::ssize(expected.value));
  output_.load(row, col, {run.got.data(), run.size});
  const Scale product = scale_at(tensors_, *output_.tensor, row, col);
  const double scale = product.value;
  if (!(scale > 0 && std::isfinite(scale))) return add_unscaled(row, col, run, expected, product);

  if (!has_outlines_ && expected.status <= BoundStatus::tainted) bluntness_.add(row, col, expected);
  for (size_t i = 0; i < run.size && !result_.has_compared && expected.status <= BoundStatus::tainted; ++i)
    result_.has_compared = std::isfinite(run.got[i]) && std::isfinite(expected.value[i]);
  const bool is_plain = scale == 1 && zero_ == 0 && !grid_.saturates;
  const bool may_skip = expected.status <= BoundStatus::tainted && result_.worst.row >= 0 && blanks_fail();
  if (may_skip && is_plain && is_unremarkable(grid_, run.got.data(), expected, records(1))) return;
  run.fill(expected, product, zero_);
  if (may_skip && !is_plain && run.passes_sieve(grid_, records(scale))) return;

  try_blanks(run, expected.status);
  if (expected.status <= BoundStatus::tainted) {
    const Run::Survey survey = run.survey(grid_);
    result_.max_ulp = std::max(result_.max_ulp, survey.ulps);
    result_.max_abs = std::max(result_.max_abs, survey.distance * scale);
    if (survey.all_pass && survey.score <= result_.score && result_.worst.row >= 0) return;
  }
  examine(row, col, run, expected, scale);
}

// Under a scale of 0 every finite code means 0. That is right for zeros, and for a group whose scale is a code that has
// underflowed, since that scale has its own verdict. But a code that is not finite spoils whatever reads it.
void OutputJudge::add_unscaled(int64_t row, int64_t col, const Run& run, const Expected& expected, Scale scale) {
  if (scale.value != 0) return leave_undecided(run.size, cause::kNoScale);
  for (size_t i = 0; i < run.size; ++i) {
    const bool must_be_finite = expected.status == BoundStatus::decided || expected.status == BoundStatus::too_wide;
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
  const Format& format = *output_.tensor->format;
  for (size_t i = 0; i < run.size; ++i, ++col) {
    ElementVerdict judged =
        judge_element(format, grid_, run.got[i], run.value[i], run.error[i], run.allowance[i], expected.status);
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
      if (judged.verdict != Verdict::fail) continue;
      result_.verdict = Verdict::fail;
      result_.cause = judged.cause;
    }
  }
}

void OutputJudge::try_blanks(const Run& run, BoundStatus status) {
  const Format& format = *output_.tensor->format;
  const bool nan_is_exact = status == BoundStatus::limit;
  for (size_t i = 0; i < run.size && !blanks_fail(); ++i) {
    const double answer = grid_.round(run.value[i]);
    for (Blank& blank : blanks_) {
      blank.is_answer =
          blank.is_answer && (std::isnan(blank.value) ? nan_is_exact || !std::isfinite(answer) : answer == blank.value);
      blank.fails =
          blank.fails ||
          judge_element(format, grid_, blank.value, run.value[i], run.error[i], run.allowance[i], status).verdict ==
              Verdict::fail;
    }
  }
}

void OutputJudge::leave_undecided(size_t elements, std::string_view cause) {
  unbounded_ += static_cast<int64_t>(elements);
  if (result_.verdict >= Verdict::undecided) return;
  result_.verdict = Verdict::undecided;
  result_.cause = cause;
}

Result OutputJudge::result() const {
  if (seen_ != output_.tensor->rows * output_.tensor->width()) {
    throw std::logic_error("the reference did not cover all of " + std::string(name));
  }
  Result result = result_;
  const bool admits_blank =
      std::ranges::any_of(blanks_, [](const Blank& blank) { return !blank.fails && !blank.is_answer; });
  const bool may_be_blunt = !has_outlines_ && !blanks_[0].is_answer;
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
