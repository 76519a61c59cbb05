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
  const Stored& output = *find_named(answer.tensors, result.output);
  const Tensor& tensor = *output.tensor;
  const Grid grid = tensor.coding ? tensor.coding->grid(*tensor.format) : tensor.format->grid();
  const double zero = tensor.coding ? tensor.coding->zero : 0;
  const Contract reading = Contract::parse(result.reading);
  const bool fails = result.verdict == Verdict::fail;
  const bool is_estimate = is_too_large_to_simulate(problem);
  const double margin = is_estimate ? result.worst.margin : 1;
  HarmTally tally;
  WrongElements wrong = none_wrong(problem, tensor);
  int64_t in_doubt = 0;  // of those, and beside them: so near the bound that only the simulation could tell
  std::vector<double> got(tensor.width());
  const auto add_row = [&](int64_t row, const Expected& expected) {
    output.load(row, 0, got);
    for (size_t i = 0; i < got.size(); ++i) {
      const double value = expected.value[i];
      const Scale scale = tensor.coding ? scale_at(answer.tensors, tensor, row, static_cast<int64_t>(i)) : Scale();
      const bool is_open = expected.error[i] == kAnything || (std::isnan(value) && !tensor.format->has_nan());
      if (is_open || !(scale.value > 0 && std::isfinite(scale.value))) continue;
      const double in_codes = value / scale.value;
      tally.add(grid, got[i] - zero, in_codes, scale.value, expected.status_of(i));
      const double error = (expected.error[i] + kFlush) / scale.value + zero_point_error(zero) +
                           scale.factors * scaling_error(scale.value) * std::abs(in_codes);
      const double allowance = expected.allowance.empty() ? 0 : expected.allowance[i] / scale.value;
      if (!fails || std::abs(got[i] - zero - in_codes) < error) continue;
      const ElementVerdict judged = judge_element(*tensor.format, grid, got[i] - zero, in_codes, margin * error,
                                                  allowance, expected.status_of(i));
      const bool is_worst = row == result.worst.row && static_cast<int64_t>(i) == result.worst.col;
      if (judged.verdict == Verdict::fail || is_worst) wrong.add(row * tensor.width() + static_cast<int64_t>(i));
      in_doubt += judged.score * margin > 1 && judged.score < 8 ? 1 : 0;
    }
  };
  StoredInputs inputs(answer.tensors);
  stream_reference(problem, reading, inputs, {{result.output}, fails && !is_estimate},
                   [&](std::string_view of, int64_t row, const Expected& all) {
                     if (of != result.output || all.status == BoundStatus::overflows) return;
                     with_start(output, row, all, problem, reading, [&](const Expected& expected) {
                       for (size_t first = 0; first < expected.value.size(); first += got.size())
                         add_row(row++, expected.part(first, got.size()));
                     });
                   });
  Harm harm = tally.of(tensor.rows * tensor.width());
  std::tie(harm.wrong, harm.is_estimate, harm.pattern) =
      std::tuple(wrong.count(), is_estimate && in_doubt > 0, wrong.pattern());
  return harm;
}

}  // namespace normcheck
