#include "harness/diagnosis/explanations/implied.h"

#include "reference/operators/norm/description.h"
#include "support/input_error.h"

namespace normcheck {
namespace {

// Weighted least squares for y - beta = gain (a xhat + b).
RowStatistics fitted_to_y(const Moments& m, const Stored& y) {
  const CallTensors& call = m.call;
  const Tensor& tensor = *y.tensor;
  const Grid grid = tensor.format->grid();
  const std::vector<double> got = call.stored("y", m.row);
  const std::vector<double> gain = call.gain();
  const std::vector<double> beta = call.beta();
  // xhat may have been stored in 16 bits on the way.
  const double stored = std::max(call.problem.type("cast").grid().epsilon, 0x1p-22);
  double aa = 0, ab = 0, bb = 0, ay = 0, by = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    if (!std::isfinite(got[i])) return {m.mean, kNaN};
    if (tensor.coding && (got[i] <= grid.lowest || got[i] >= grid.highest)) continue;
    const double scale = call.scale(y, m.row, static_cast<int64_t>(i));
    const double by_a = gain[i] * (m.x[i] - m.mean) * m.rstd;
    const double excess = (got[i] - (tensor.coding ? tensor.coding->zero : 0)) * scale - beta[i] - by_a;
    const double noise = grid.ulp(got[i]) * scale + stored * std::abs(by_a) + 0x1p-22 * std::abs(gain[i]) + 0x1p-100;
    const double weight = 1 / (noise * noise);
    aa += weight * by_a * by_a;
    ab += weight * by_a * gain[i];
    bb += weight * gain[i] * gain[i];
    ay += weight * by_a * excess;
    by += weight * gain[i] * excess;
  }
  if (!m.centred) std::tie(ab, bb, by) = std::tuple(0, 1, 0);
  const double determinant = aa * bb - ab * ab;
  if (!(determinant > 1e-6 * aa * bb)) return {m.mean, m.rstd};
  const double a = 1 + (ay * bb - by * ab) / determinant;
  const double b = (by * aa - ay * ab) / determinant;
  // A rounding's standard deviation is 0.29 of its step, so these are some five of them.
  constexpr double kDoubt = 1.5;
  const double rstd = a * m.rstd;
  return {m.mean - (b == 0 ? 0 : b / rstd), rstd, m.centred ? kDoubt * std::sqrt(aa / determinant) / std::abs(rstd) : 0,
          kDoubt * std::sqrt(bb / determinant) / std::abs(a)};
}

}  // namespace

Hypothesis with_statistics(const std::function<RowStatistics(const Moments&)>& statistics) {
  return {.step = [=](const CallTensors& call, Step step, int64_t row, std::span<double> values,
                      std::span<const double> x) {
    if (step != Step::statistics) return false;
    Moments moments{
        call,      row, x,        static_cast<double>(x.size()), is_centred(call.problem), call.problem.number("eps"),
        values[0], 0,   values[1]};
    for (const double value : x) moments.variance += (value - moments.mean) * (value - moments.mean) / moments.n;
    const RowStatistics predicted = statistics(moments);
    if (!std::isfinite(moments.variance) && !(predicted.rstd > 0)) return false;  // unless it leaves that element out
    std::ranges::copy(std::array{predicted.mean, predicted.rstd, predicted.mean_doubt, predicted.rstd_doubt},
                      values.begin());
    return true;
  }};
}

RowStatistics implied_statistics(const Moments& moments) {
  const CallTensors& call = moments.call;
  if (call.output.name == "mean") return {call.stored("mean", moments.row)[0], moments.rstd};
  if (call.output.name == "rstd") return {moments.mean, call.stored("rstd", moments.row)[0]};
  const Stored* y = find_named(call.tensors, "y");
  return y != nullptr && !call.problem.has("features") ? fitted_to_y(moments, *y)
                                                       : RowStatistics{moments.mean, moments.rstd};
}

}  // namespace normcheck
