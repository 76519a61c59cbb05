#include "harness/judge/harm.h"

#include <fmt/format.h>

#include "harness/judge/element.h"
#include "harness/judge/judge.h"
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

}  // namespace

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

Harm harm_of(const Problem& problem, const Answer& answer, std::string_view name, const Contract& reading) {
  const Stored& output = *find_named(answer.tensors, name);
  const Tensor& tensor = *output.tensor;
  const Grid grid = tensor.coding ? tensor.coding->grid(*tensor.format) : tensor.format->grid();
  const double zero = tensor.coding ? tensor.coding->zero : 0;
  HarmTally tally;
  std::vector<double> got(tensor.width());
  StoredInputs inputs(answer.tensors);
  stream_reference(problem, reading, inputs, {{std::string(name)}, false}, [&](std::string_view of, int64_t row, const Expected& expected) {
    if (of != name || expected.status == BoundStatus::overflows) return;
    for (size_t first = 0; first < expected.value.size(); first += got.size(), ++row) {
      output.load(row, 0, got);
      const std::vector<double> start = output.accumulated ? output.start(row) : std::vector<double>(got.size());
      for (size_t i = 0; i < got.size(); ++i) {
        const double value = expected.value[first + i] + start[i];
        const double scale = tensor.coding ? scale_at(answer.tensors, tensor, row, static_cast<int64_t>(i)).value : 1;
        const bool is_open = expected.error[first + i] == kAnything || (std::isnan(value) && !tensor.format->has_nan());
        if (!is_open && scale > 0 && std::isfinite(scale))
          tally.add(grid, got[i] - zero, value / scale, scale, expected.status);
      }
    }
  });
  return tally.of(tensor.rows * tensor.width());
}

}  // namespace normcheck
