#include "harness/judge/harm.h"

#include <fmt/format.h>

#include "harness/judge/element.h"
#include "harness/judge/extent.h"
#include "harness/judge/judge.h"
#include "reference/description/operator.h"
#include "reference/description/rounding.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

class HarmTally {
 public:
  // In codes, of which one is worth `scale`.
  void add(const Grid& grid, double got, double value, double scale, BoundStatus status) {
    const double due = grid.round(value);
    if (std::isfinite(got) != std::isfinite(due)) {
      (std::isfinite(got) ? harm_.hidden : harm_.not_finite) += std::isfinite(got) || !admits_nan(status) ? 1 : 0;
    } else if (std::isfinite(due)) {
      const double held = std::clamp(value, grid.lowest, grid.highest);
      harm_.zeroed += got == 0 && due != 0 ? 1 : 0;
      squares_ += std::pow((got - held) * scale, 2);
      squares_of_values_ += std::pow(held * scale, 2);
      // That of an error spread evenly over a step, so that it is no matter of luck on few elements.
      squares_due_ += std::min(std::pow(grid.ulp(held) * scale, 2) / 12, std::pow(held * scale, 2));
    }
  }

  [[nodiscard]] Harm of(int64_t elements) const {
    constexpr double kLargest = 1e30;
    Harm harm = harm_;
    harm.elements = elements;
    harm.error_ratio = squares_ == 0 ? 0 : std::min(std::sqrt(squares_ / squares_due_), kLargest);
    constexpr int64_t kFewest = 16;  // of fewer, the worst element says more
    harm.good_bits = elements >= kFewest && squares_ > 0 && squares_of_values_ > squares_
                         ? std::log2(squares_of_values_ / squares_) / 2
                         : 0;
    for (double* share : {&harm.zeroed, &harm.not_finite, &harm.hidden})
      *share /= static_cast<double>(std::max<int64_t>(elements, 1));
    return harm;
  }

 private:
  Harm harm_;
  double squares_ = 0;
  double squares_due_ = 0;
  double squares_of_values_ = 0;
};

// Where an operator names its dimensions, an axis takes the name of the only one that has its size.
WrongElements none_wrong(const Problem& problem, const Tensor& tensor) {
  const bool is_flat = problem.op().takes_any_rank || tensor.format->packing > 1;
  const Shape shape = !is_flat           ? tensor.shape
                      : tensor.rows == 1 ? Shape{tensor.width()}
                                         : Shape{tensor.rows, tensor.width()};
  const Shape sizes = problem.sizes();
  std::vector<std::string> names(shape.size());
  for (size_t axis = 0; axis < shape.size() && shape.size() > 2; ++axis) {
    if (std::ranges::count(sizes, shape[axis]) != 1) continue;
    const Dimension& dimension = problem.op().dimensions[std::ranges::find(sizes, shape[axis]) - sizes.begin()];
    if (!dimension.name.starts_with("axis")) names[axis] = dimension.name;
  }
  return {shape, names};
}

class Weigher {
 public:
  Weigher(const Problem& problem, const Answer& answer, const Result& result)
      : output(*find_named(answer.tensors, result.output)),
        estimates(is_too_large_to_simulate(problem)),
        answer_(answer),
        result_(result),
        tensor_(*output.tensor),
        grid_(tensor_.coding ? tensor_.coding->grid(*tensor_.format) : tensor_.format->grid()),
        zero_(tensor_.coding ? tensor_.coding->zero : 0),
        wrong_(none_wrong(problem, tensor_)),
        got_(tensor_.width()) {}

  void add(int64_t row, const Expected& expected) {
    output.load(row, 0, got_);
    for (int64_t col = 0; col < std::ssize(got_); ++col) {
      const double value = expected.value[col];
      const Scale scale = tensor_.coding ? scale_at(answer_.tensors, tensor_, row, col) : Scale();
      const bool is_open =
          expected.error[col] == kAnything || is_unset(value) || (std::isnan(value) && !tensor_.format->has_nan());
      if (is_open || !(scale.value > 0 && std::isfinite(scale.value))) continue;
      tally_.add(grid_, got_[col] - zero_, value / scale.value, scale.value, expected.status_of(col));
      const bool is_worst = row == result_.worst.row && col == result_.worst.col;
      if (result_.verdict == Verdict::fail && (is_worst || is_wrong(expected, col, scale)))
        wrong_.add(row * tensor_.width() + col);
    }
  }

  [[nodiscard]] Harm harm() const {
    Harm harm = tally_.of(tensor_.rows * tensor_.width());
    std::tie(harm.wrong, harm.is_estimate, harm.pattern) =
        std::tuple(wrong_.count(), estimates && has_close_call_, wrong_.pattern());
    return harm;
  }

  const Stored& output;
  const bool estimates;

 private:
  bool is_wrong(const Expected& expected, int64_t col, Scale scale) {
    const double got = got_[col] - zero_;
    const double value = expected.value[col] / scale.value;
    const double error = (expected.error[col] + kFlush) / scale.value + zero_point_error(zero_) +
                         scale.factors * scaling_error(scale.value) * std::abs(value);
    if (std::abs(got - value) < error) return false;
    const double margin = estimates ? result_.worst.margin : 1;
    const double allowance = expected.allowance.empty() ? 0 : expected.allowance[col] / scale.value;
    const ElementVerdict judged =
        judge_element(*tensor_.format, grid_, got, value, margin * error, allowance, expected.status_of(col));
    has_close_call_ = has_close_call_ || (judged.score * margin > 1 && judged.score < 8);
    return judged.verdict == Verdict::fail;
  }

  const Answer& answer_;
  const Result& result_;
  const Tensor& tensor_;
  Grid grid_;
  double zero_;
  HarmTally tally_;
  WrongElements wrong_;
  bool has_close_call_ = false;  // which only the simulation could decide
  std::vector<double> got_;
};

}  // namespace

std::string Harm::extent() const {
  if (wrong == 0) return "";
  if (wrong == elements)
    return elements == 1 ? "its one element is wrong" : fmt::format("all {} elements are wrong", elements);
  return fmt::format("{}{} of {} elements {} wrong ({:.3g}%){}", is_estimate ? "about " : "", wrong, elements,
                     wrong == 1 ? "is" : "are", 100 * static_cast<double>(wrong) / static_cast<double>(elements),
                     pattern.empty() ? "" : ", all in " + pattern);
}

double Harm::weight() const {
  constexpr double kAllLost = 32;
  constexpr double kMostRatio = 0x1p30;  // so that no error counts for as much
  return std::log2(std::clamp(error_ratio, 1.0, kMostRatio)) + kAllLost * std::sqrt(zeroed + not_finite + hidden);
}

std::string Harm::text() const {
  std::vector<std::string> parts;
  if (not_finite + hidden < 1) {
    parts.push_back(fmt::format(fmt::runtime(error_ratio < 10    ? "{:.2f}"
                                             : error_ratio < 1e6 ? "{:.0f}"
                                                                 : "{:.1e}"),
                                error_ratio) +
                    " times the error of correct rounding");
  }
  for (const auto& [share, what] : {std::pair<double, std::string_view>(zeroed, "zeroed"),
                                    {not_finite, cause::kNotFinite},
                                    {hidden, cause::kHidesNonFinite}}) {
    if (share > 0) parts.push_back(fmt::format("{:.{}g}% of the elements {}", 100 * share, share < 0.99 ? 2 : 3, what));
  }
  return join(parts, ", and ");
}

Harm harm_of(const Problem& problem, const Answer& answer, const Result& result) {
  Weigher weigher(problem, answer, result);
  const Contract settled = Contract::parse(result.settled);
  const auto cols = static_cast<size_t>(weigher.output.tensor->width());
  const auto add = [&](std::string_view of, int64_t row, const Expected& all) {
    if (of != result.output || all.status == BoundStatus::overflows) return;
    with_start(weigher.output, row, all, problem, settled, [&](const Expected& expected) {
      for (size_t first = 0; first < expected.value.size(); first += cols)
        weigher.add(row++, expected.part(first, cols));
    });
  };
  StoredInputs inputs(answer.tensors);
  stream_reference(problem, settled, inputs, {{result.output}, result.verdict == Verdict::fail && !weigher.estimates},
                   add);
  return weigher.harm();
}

}  // namespace normcheck
