// Faults in a norm's mean and variance.
#include <numeric>

#include "harness/diagnosis/explanations/implied.h"
#include "reference/description/rounding.h"

namespace normcheck {
namespace {

using Statistics = RowStatistics;

// Over the first `count` of the row, divided by `n`.
Statistics over(const Moments& m, int64_t count, double n, bool mean_too) {
  const std::span<const double> x = m.x.first(count);
  const double mean = !m.centred ? 0 : mean_too ? std::accumulate(x.begin(), x.end(), 0.0) / n : m.mean;
  double squares = 0;
  for (const double value : x) squares += (value - mean) * (value - mean);
  return {mean, m.rstd_of(squares / n)};
}

Hypotheses dropping_tails() {
  Hypotheses hypotheses;
  for (const auto& count : short_counts()) {
    for (const bool mean_too : {true, false}) {
      hypotheses.push_back(
          with_statistics([=](const Moments& m) { return over(m, count(std::ssize(m.x)), m.n, mean_too); }));
    }
  }
  return hypotheses;
}

// For each width that rows are commonly padded to.
Hypotheses with_padding(Statistics (*statistics)(const Moments&, double padded)) {
  Hypotheses hypotheses = {
      with_statistics([=](const Moments& m) { return statistics(m, static_cast<double>(std::bit_ceil(m.x.size()))); })};
  for (int block = 2; block <= 4096; block *= 2) {
    hypotheses.push_back(
        with_statistics([=](const Moments& m) { return statistics(m, std::ceil(m.n / block) * block); }));
  }
  return hypotheses;
}

// A backward pass by hand takes the wrong rstd into the right formula. Autograd differentiates the wrong one, which
// scales the term of the variance by -2 rstd' / rstd^3.
Hypotheses by_hand_or_autograd(double (*rstd)(const Moments&)) {
  const auto factor = std::make_shared<double>(1);
  const Hypothesis by_hand = with_statistics([=](const Moments& m) {
    constexpr double kStep = 1e-5;
    const auto at = [&](double times) {
      Moments moved = m;
      moved.variance *= times;
      return rstd(moved);
    };
    *factor = m.variance > 0 ? (at(1 - kStep) - at(1 + kStep)) / (kStep * m.variance * std::pow(at(1), 3)) : 1;
    return Statistics{m.mean, at(1)};
  });
  Hypothesis by_autograd = with_output({"dx", "dresidual"}, [=](const CallTensors& call, PredictedRow& predicted) {
    add_terms_of_dx(call, predicted, 0, 1 - *factor);
  });
  by_autograd.step = by_hand.step;
  return {by_hand, by_autograd};
}

// About how far f32 sums may be off, relative to their terms.
double sum_slack(const Moments& m) { return (4 + std::min(m.n, 8 * std::sqrt(m.n))) * u; }

// The middle and the half width of what a value may be rounded to.
std::pair<double, double> rounded_near(const Grid& grid, double value, double slack) {
  const double low = grid.round(value - slack);
  const double high = grid.round(value + slack);
  return {low == high ? low : (low + high) / 2, low == high ? 0 : (high - low) / 2};
}

Statistics narrowed(const Moments& m, const Grid& grid, int parts) {
  Statistics result{m.mean, m.rstd};
  const double slack = sum_slack(m) * (1 + std::abs(m.mean) * m.rstd);
  if ((parts & 1) != 0 && m.centred)
    std::tie(result.mean, result.mean_doubt) = rounded_near(grid, m.mean, slack / m.rstd);
  // The squares may be taken about the rounded mean.
  const double moved = (parts & 8) != 0 ? result.mean - m.mean : 0;
  double variance = m.variance + moved * moved;
  double doubt = (parts & 8) != 0 ? 3 * result.mean_doubt * result.mean_doubt : 0;
  if ((parts & 2) != 0) std::tie(variance, doubt) = rounded_near(grid, variance, slack * variance + doubt);
  result.rstd = m.rstd_of(variance);
  doubt *= std::pow(result.rstd, 3);
  if ((parts & 4) != 0) std::tie(result.rstd, doubt) = rounded_near(grid, result.rstd, slack * result.rstd + doubt);
  result.rstd_doubt = doubt == 0 ? 0 : doubt / result.rstd;
  return result;
}

Hypotheses narrowing_statistics() {
  Hypotheses hypotheses;
  for (const int parts : {1, 2, 3, 4, 5, 6, 7, 9, 11, 13, 15}) {
    hypotheses = hypotheses + in_16_bits([=](Grid grid) {
                   return with_statistics([=](const Moments& m) { return narrowed(m, grid, parts); });
                 });
  }
  return hypotheses;
}

Statistics squared_in(const Moments& m, const Grid& grid) {
  double squares = 0;
  double doubt = 0;
  for (const double value : m.x) {
    const double deviation = std::abs(value - m.mean);
    const auto [square, tie] =
        rounded_near(grid, deviation * deviation, deviation * (2 * u * deviation + sum_slack(m) * std::abs(m.mean)));
    squares += square;
    doubt += tie;
  }
  return {m.mean, m.rstd_of(squares / m.n), 0, doubt == 0 ? 0 : doubt / squares};
}

Statistics summed_in_int32(const Moments& m) {
  if (!m.call.problem.has("x_zero")) return {m.mean, m.rstd};
  const double scale = m.call.stored("x_scale")[0];
  const double mean = m.mean / scale + m.call.problem.number("x_zero");
  const auto squares = static_cast<int32_t>(std::llround(m.n * (m.variance / (scale * scale) + mean * mean)));
  return {m.mean, m.rstd_of(std::max(squares / m.n - mean * mean, 0.0) * scale * scale)};
}

// The kernel's own statistics, as far as they lie within these limits.
Statistics within(const Moments& m, double mean, double mean_radius, double least_rstd, double most_rstd) {
  const Statistics implied = implied_statistics(m);
  if (std::isnan(implied.rstd)) return {mean, std::isinf(most_rstd) ? kNaN : least_rstd};
  const double rstd = std::clamp(implied.rstd, least_rstd, most_rstd);
  return {std::clamp(implied.mean, mean - mean_radius, mean + mean_radius), rstd,
          std::min(implied.mean_doubt, mean_radius), std::min(implied.rstd_doubt, (most_rstd - least_rstd) / rstd)};
}

Statistics in_one_pass(const Moments& m) {
  const double raw =
      m.mean + (m.call.problem.has("x_zero") ? m.call.problem.number("x_zero") * m.call.stored("x_scale")[0] : 0);
  const double lost = 3 * (4 + m.n) * u * raw * raw;
  return within(m, m.mean, 0, m.rstd_of(m.variance + lost),
                m.variance + m.eps > lost ? m.rstd_of(m.variance - lost) : kInfinity);
}

// A tie that falls the other way moves such a sum by a step or two.
Statistics summed_in(const Moments& m, const Grid& grid) {
  double sum = 0;
  for (const double value : m.x) sum = grid.round(sum + value);
  const double mean = m.centred ? sum / m.n : 0;
  double squares = 0;
  for (const double value : m.x) squares = grid.round(squares + (value - mean) * (value - mean));
  const double steps = std::isfinite(squares) ? 2 * grid.ulp(squares) : 0;
  return within(m, mean, m.centred ? 2 * grid.ulp(sum) / m.n : 0, m.rstd_of((squares + steps) / m.n),
                m.rstd_of(std::max(squares - steps, 0.0) / m.n));
}

// Half a step each for the deviation, its square, the variance, the sum with eps and the root; and the range of the
// type.
Statistics in_the_dtype(const Moments& m) {
  const Format& type = m.call.problem.type("cast");
  if (type.bytes != 2) return {m.mean, m.rstd};
  const Grid grid = type.grid();
  const double mean = grid.round(m.mean);
  const double variance = m.variance + (mean - m.mean) * (mean - m.mean);
  const double underflow = grid.least / (variance + m.eps);
  const bool overflows = std::any_of(
      m.x.begin(), m.x.end(), [&](double value) { return std::isinf(grid.round((value - mean) * (value - mean))); });
  if (overflows) return {mean, m.rstd / 2, grid.ulp(mean), 1};
  return {m.mean, m.rstd, m.centred ? grid.ulp(mean) : 0,
          2 * grid.epsilon + underflow + (variance - m.variance) * m.rstd * m.rstd};
}

// Each stretch of the last dimension is normalized by itself; what is saved is that of the first.
bool along_last_axis(const CallTensors& call, Step step, int64_t row, std::span<double> values,
                     std::span<const double> x) {
  const auto width = static_cast<size_t>(call.problem.shape().back());
  const Hypothesis unchanged = with_statistics([&](const Moments& m) { return over(m, std::ssize(m.x), m.n, true); });
  if (step == Step::statistics) return unchanged.step(call, step, row, values, x.first(width));
  for (size_t start = 0; step == Step::xhat && start < x.size(); start += width) {
    std::array<double, 4> own{};
    unchanged.step(call, Step::statistics, row, own, x.subspan(start, width));
    for (size_t i = start; i < start + width; ++i) values[i] = (x[i] - own[0]) * own[1];
  }
  return true;
}

Hypothesis on_wide_rows(Hypothesis hypothesis) {
  hypothesis.least_cols = 6;
  return hypothesis;
}

}  // namespace

Explanations statistics_explanations() {
  const auto with_rstd = [](double (*rstd)(const Moments&)) {
    return with_statistics([=](const Moments& m) { return Statistics{m.mean, rstd(m)}; });
  };
  const auto about = [](const Moments& m, double mean) {
    return Statistics{mean, m.rstd_of(m.variance + (m.mean - mean) * (m.mean - mean))};
  };
  const auto centring_anyway = [](const Moments& m) {
    Moments centred = m;
    centred.centred = true;
    return over(centred, std::ssize(m.x), m.n, true);
  };
  return applying_if(
      [](const Problem& problem, std::string_view output) {
        return problem.has("eps") && output != "dbeta" && output != "dbias";
      },
      {
          {"n_minus_1", "the variance is divided by n - 1, not by n",
           by_hand_or_autograd([](const Moments& m) { return m.rstd_of(m.variance * m.n / std::max(m.n - 1, 1.0)); }) +
               by_hand_or_autograd([](const Moments& m) { return m.rstd_of(m.variance * m.n / (m.n - 1)); })},
          {"eps_outside_root", "eps is added to the root of the variance, not under it",
           by_hand_or_autograd([](const Moments& m) { return 1 / (std::sqrt(m.variance) + m.eps); })},
          {"unbiased_std_plus_eps",
           "it divides by std + eps, with n - 1 in std: eps belongs under the root, and n in the variance",
           by_hand_or_autograd([](const Moments& m) { return 1 / (std::sqrt(m.variance * m.n / (m.n - 1)) + m.eps); })},
          {"eps_as_floor", "eps is a floor for the variance or for its root, and is not added",
           by_hand_or_autograd([](const Moments& m) { return 1 / std::sqrt(std::max(m.variance, m.eps)); }) +
               by_hand_or_autograd([](const Moments& m) { return 1 / std::max(std::sqrt(m.variance), m.eps); })},
          {"sum_for_mean", "the squares are summed, but not divided by n", {with_rstd([](const Moments& m) {
             return m.rstd_of(m.variance * m.n);
           })}},
          {"variance_for_rstd",
           "the variance or its root stands where rstd should",
           {with_rstd([](const Moments& m) { return m.variance; }),
            with_rstd([](const Moments& m) { return 1 / m.rstd; }),
            with_rstd([](const Moments& m) { return m.rstd * m.rstd; })}},
          {"wrong_centring",
           "the mean is taken off where it should not be, or left in where it should",
           {with_statistics([=](const Moments& m) { return about(m, 0); }), with_statistics(centring_anyway),
            with_statistics([=](const Moments& m) { return Statistics{m.mean, about(m, 0).rstd}; })}},
          {"wrong_axis", "only the last dimension is normalized", {{.step = along_last_axis}}},
          {"dropped_tail", "the end of a row is left out of its sums", dropping_tails()},
          {"padding_counted", "the sums are divided by the padded width",
           with_padding([](const Moments& m, double padded) { return over(m, std::ssize(m.x), padded, true); })},
          {"padding_in_variance", "the zeros that pad a row count in the variance, as (0 - mean)²",
           with_padding([](const Moments& m, double padded) {
             return Statistics{m.mean, m.rstd_of(m.variance + (padded - m.n) / m.n * m.mean * m.mean)};
           })},
          {"int32_overflow",
           "the squares of the codes are summed in 32 bits, which overflow",
           {{.contract = "depth=1,welford=false,shifted=false", .step = with_statistics(summed_in_int32).step}}},
          {"narrow_statistics",
           "the mean, the variance or rstd is kept in 16 bits",
           narrowing_statistics(),
           false,
           {},
           Proof::no_gain},
          {"narrow_squares",
           "the squares are taken in 16 bits; in f16 they overflow for values above 256",
           in_16_bits([](Grid grid) { return with_statistics([=](const Moments& m) { return squared_in(m, grid); }); }),
           false,
           {},
           Proof::no_gain},
          {"one_pass_variance",
           "the variance is taken as E[x²] - mean², which cancels once the mean exceeds the spread",
           {{.contract = "welford=false,shifted=false", .step = with_statistics(in_one_pass).step}},
           true,
           {},
           Proof::no_gain},
          {"narrow_xhat",
           "xhat, or its product with gamma, is stored in 16 bits on the way",
           {with_habit("xhat_rounded=true"), with_habit("xhat_rounded=true,product_rounded=true")},
           true},
          {"unrefined_rsqrt",
           "rstd alone is off, in its 11th bit at most, as from an rsqrt with no Newton step",
           {on_wide_rows(with_statistics(
               [](const Moments& m) { return within(m, m.mean, 0, m.rstd * (1 - 0x1p-11), m.rstd * (1 + 0x1p-11)); }))},
           true,
           {},
           Proof::scatter},
          {"narrow_row_sums",
           "the sums along a row are kept in 16 bits",
           in_16_bits([](Grid grid) { return with_statistics([=](const Moments& m) { return summed_in(m, grid); }); }),
           true,
           {},
           Proof::no_gain},
          {"narrow_steps",
           "the errors are those of taking every step in 16 bits; compute in f32, and round once",
           {{.contract = "xhat_rounded=true,product_rounded=true,gradient_rounded=true",
             .step = with_statistics(in_the_dtype).step}},
           true,
           {},
           Proof::scatter},
      });
}

}  // namespace normcheck
