#include "reference/operators/norm/bound.h"

namespace normcheck {

NormBound::NormBound(const NormOperands& operands, int64_t index, const Array& x, const Normalized<double>& row,
                     Doubt doubt, bool may_fall_short)
    : operands_(operands),
      x_(x),
      row_(row),
      sums_(operands.contract, x.size(), index, may_fall_short),
      mean_size_(std::abs(row.mean) + std::abs(operands.x_zero * operands.x_scale)) {
  if (!std::isfinite(row.variance)) {
    status_ = BoundStatus::tainted;
    return;
  }
  const double r = row.rstd;
  const double relative = bound_moments() * r * r;
  if (!(relative <= kTooWide && r * e_mean_ <= kTooWide)) status_ = BoundStatus::too_wide;

  const double first = operands.centred && operands.contract.shifted ? x[0] - row.mean : 0;
  const double squares = static_cast<double>(x.size()) * (row.variance + std::max(row.mean * row.mean, first * first));
  if (squares >= kNearOverflow || r * r >= kNearOverflow) status_ = BoundStatus::overflows;
  e_mean_ += doubt.mean;
  if (status_ != BoundStatus::decided) return;

  rho_ = 1 / std::sqrt(1 - relative) - 1 + doubt.rstd;                // the variance
  rho_ += static_cast<double>(2 * operands.contract.rsqrt_ulps) * u;  // the reciprocal root
  rho_ += 2 * u;                                                      // eps as an f32, and its addition
  if (operands.x_is_coded) rho_ += 2 * u;                             // the scale, squared inside and once outside
  xhat_floor_ = r * (e_mean_ * (1 + rho_) + kFlush) + kFlush;         // the mean; x or xhat flushed to zero
  xhat_floor_ += 3 * u * r * mean_size_;                              // the form x a + b
  xhat_slope_ = rho_ + 3 * u;                                         // the subtraction and the products
}

double NormBound::bound_moments() {
  const double variance = row_.variance;
  // The sum; the subtraction (twice, since it is squared), the square, 1/n and its product.
  double e_variance = (sums_.of((x_ - row_.mean).square()) + 5 * u) * variance + 2 * kFlush;
  if (!operands_.centred) return e_variance;

  const Contract& contract = operands_.contract;
  const double size = mean_of(x_.abs()) + std::abs(operands_.x_zero * operands_.x_scale);
  // Codes may be summed raw, in which form the terms are others.
  const auto sum_error = [&](double sharp) {
    return operands_.x_zero == 0 && is_power_of_two(operands_.x_scale) ? sharp : sums_.worst;
  };
  e_mean_ = sum_error(sums_.of(x_)) * size + 2 * u * mean_size_ + 2 * kFlush;  // the sum; 1/n and its product
  if (contract.welford) {
    e_mean_ =
        std::max(e_mean_, (sum_error(sums_.of_running_mean(x_)) + 2 * u) * size);  // every step rounds the running mean
    e_variance += std::sqrt(variance) * e_mean_;  // deviations are taken from a mean that drifts
  }
  e_variance += e_mean_ * e_mean_;  // the squares are centred on the computed mean
  if (contract.shifted) {
    const double s = std::abs(row_.mean - x_[0]);
    const double e_s =
        (sum_error(sums_.of(x_ - x_[0])) + 3 * u) * mean_of((x_ - x_[0]).abs());  // the sum; subtraction, 1/n, product
    e_mean_ = std::max(e_mean_, e_s + u * mean_size_);                            // adding x[0] back
    // The cancellation in avg(t^2) - s^2.
    e_variance = std::max(e_variance, (sum_error(sums_.of((x_ - x_[0]).square())) + 6 * u) * (variance + s * s) +
                                          2 * s * e_s + e_s * e_s);
  }
  if (operands_.x_is_coded && !is_power_of_two(operands_.x_scale)) {  // each code times its scale
    e_mean_ += u * size;
    e_variance += 2 * u * std::sqrt(variance * (variance + row_.mean * row_.mean));
  }
  return e_variance;
}

BoundedScalar NormBound::mean() const {
  if (status_ == BoundStatus::tainted) return {row_.mean, 0, 0, status_};
  // The bound on the mean holds however little is known of the variance.
  const bool overflows = status_ == BoundStatus::overflows && 2 * x_.abs().sum() >= kNearOverflow;
  return {row_.mean, e_mean_, 0, overflows ? BoundStatus::overflows : BoundStatus::decided};
}

Array NormBound::xhat_drift() const {
  if (!operands_.saved_sum) return {};
  return evaluated((rounded(*operands_.saved_sum, x_) - x_).abs() * row_.rstd * (1 + rho_));
}

Bounded NormBound::y(Array value) const {
  const Array& gain = operands_.gain;
  Bounded y{std::move(value), {}, {}, status_};
  // xhat; the last product and the last addition; 1 + gamma.
  y.error = evaluated(gain.abs() * xhat_floor_ + 2 * u * operands_.beta.abs() +
                      row_.xhat.abs() * (gain.abs() * (xhat_slope_ + 2 * u) + operands_.gain_error));

  const Contract& contract = operands_.contract;
  for (const Grid& grid : operands_.narrow_grids) {
    if (contract.xhat_rounded.value_or(!operands_.centred))
      y.allow(evaluated(gain.abs() * reach(grid, row_.xhat, evaluated(xhat_error()))));
    if (contract.product_rounded) y.allow(reach(grid, gain * row_.xhat, y.slack()));
  }
  return y;
}

Bounded NormBound::dx(Array value, const Bounded& dy) const {
  const double r = row_.rstd;
  const auto xhat = row_.xhat.abs();
  const Array g = evaluated(dy.value * operands_.gain);
  const double c1 = operands_.centred ? std::abs(mean_of(g)) : 0;
  const double c2 = std::abs(mean_of(g * row_.xhat));

  double e1 = 0;
  double e2 = (sums_.of(g * row_.xhat) + 6 * u) * mean_of(g.abs() * xhat);  // the sum; forming its terms, 1/n, product
  if (operands_.centred) {
    e1 = (sums_.of(g) + 3 * u) * mean_of(g.abs()) + 2 * kFlush;  // the sum; forming g, 1/n, product
    // The uncentred form, (sum g x - mean sum g) r.
    e2 = std::max(e2, r * ((sums_.of(g * x_) + 4 * u) * mean_of((g * x_).abs()) + mean_size_ * e1));
  }
  e2 += c2 * rho_ + c1 * r * e_mean_ * (1 + rho_);  // the errors of the statistics, common to the row
  e2 += 2 * kFlush * (1 + r);                       // terms flushed to zero

  Bounded dx{std::move(value), {}, {}, joint(status_, dy.status)};
  const auto own =
      e1 + xhat * e2 + (c2 + e2) * xhat_error() + 5 * u * (g.abs() + c1 + xhat * c2);  // 5u: combining them

  // dx is linear in g, so what g is off by already passes through the same three terms.
  const auto passed_on = [&](const Array& off) {
    return off + (operands_.centred ? mean_of(off) : 0) + xhat * mean_of(off * xhat);
  };
  const Array e_g = evaluated(dy.error * operands_.gain.abs() + dy.value.abs() * operands_.gain_error);
  dx.error = evaluated(r * (1 + rho_) * (own + passed_on(e_g)) + dx.value.abs() * rho_);
  if (!operands_.gradient_grids.empty() || dy.allowance.size() != 0) {
    Bounded stored{g, evaluated(u * g.abs() + e_g), dy.allowance_times(operands_.gain.abs())};
    for (const Grid& grid : operands_.gradient_grids) stored.may_round(grid);
    if (dy.status == BoundStatus::decided && stored.allowance.isInf().any()) dx.status = BoundStatus::overflows;
    dx.allowance = evaluated(r * (1 + rho_) * passed_on(stored.allowance));
  }
  if (const Array drift = xhat_drift(); drift.size() != 0) {  // in xhat itself, and in c2
    const Array moved = evaluated(r * (1 + rho_) * (drift * c2 + (xhat + drift) * mean_of(g.abs() * drift)));
    dx.allowance = dx.allowance.size() == 0 ? moved : evaluated(dx.allowance + moved);
  }

  // Kernels form r^3 / n, which can leave the range of f32 though dx does not.
  if (status_ == BoundStatus::tainted) return dx;
  if (r * r * r <= static_cast<double>(x_.size()) * kFlush) dx.status = joint(dx.status, BoundStatus::too_wide);
  if (r * r * r >= kNearOverflow) dx.status = BoundStatus::overflows;
  return dx;
}

}  // namespace normcheck
