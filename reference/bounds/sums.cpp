#include "reference/bounds/sums.h"

#include "reference/bounds/noise.h"
#include "reference/bounds/rescales.h"
#include "reference/exact/loops.h"
#include "reference/graph/build.h"

namespace normcheck::formula {
namespace {

// What a matrix unit cuts off. A cut is towards zero, so those of the blocks add up as the partial sums do, with a
// third of a step each. In some orders those stray far, which the weights of the squares pay for.
Summing cutting(double count, const Site& site) {
  const Unit unit = site.node.primitive == Primitive::product ? site.node.as<Unit>() : Unit();
  if (unit.sum_bits == 0 || count == 0) return {};
  const double run =
      std::min(count, static_cast<double>(std::min(site.contract.promote_every, 8 * spread_of(site).depth)));
  const double step = std::ldexp(1, -static_cast<int>(std::min<int64_t>(unit.sum_bits, 64)));
  const double drift = step * run / (unit.sum_bits < 23 ? 32 : 8) / 3;
  return {drift * drift / 4 + (unit.is_tf32 ? 0x1p-25 : 0),
          drift * drift / 4 + step * step * run / 12 * (1 + 1.5 * run / count)};
}

}  // namespace

// What a contract promises of sums along a row says nothing of those that take in several rows.
Spread spread_of(const Site& site) {
  const Node& node = site.node;
  const Contract& contract = site.contract;
  const bool is_product = node.primitive == Primitive::product;
  const Lines lines = is_product ? Lines{node.shape[0] * node.shape[1], 1, 1} : lines_in(node.shape, node.as<Axes>());
  if (lines.inner > 1) return {1, std::min(contract.batch_depth, kMostTerms)};
  if (lines.outer % site.facts_of(&node).rows == 0) return {contract.lanes, std::min(contract.depth, kMostTerms)};
  return {1, std::min(std::max(contract.depth, contract.batch_depth), kMostTerms)};
}

Summing summing_products(double count, const Site& site) {
  const Summing plain = summing(count, static_cast<double>(spread_of(site).parts(static_cast<int64_t>(count))));
  return plain + cutting(count, site) + narrowing_of(site).summing(count);
}

// Independent roundings come to 3 sqrt(k) at most. Equal terms err in one direction, which k times the sum pays for.
// The 2 is for forming and scaling the terms.
double unordered_error(double sum, double sizes, double count) {
  const double sharp = 3 * std::sqrt(count) * sizes + count * std::abs(sum);
  return u * (std::min(count * sizes, sharp) + 2 * sizes) + kFlush * count;
}

void SimulatedSum::consider_methods(Numbers terms, Numbers x, WorstOrder& worst) {
  const Contract& contract = site_->contract;
  const SumRole role = site_->node.as<Axes>().role;
  if (role == SumRole::exponentials && contract.online) {  // a running maximum rescales what has been summed so far
    const Array sizes = normcheck::view(terms).abs();
    const double steps = row_sum_error(contract, std::ssize(terms)) / u;
    allowance_ += exp_error(contract) * (sizes * (rescales(sizes).min(steps) + 1)).sum();
  }
  // The sum of g (x - mean) may be that of g x, less mean times that of g.
  if (role == SumRole::covariance && moments_of(x).sizes < kNearOverflow) {
    add_in_each_order(x, 0, spread_, worst);
    is_plain_ = false;
  }
  if (role != SumRole::centre && role != SumRole::variance) return;
  if (role == SumRole::centre) x = terms;
  const auto all = normcheck::view(x);
  const double spread = sum_of((all - mean_of(all)).square());
  if (!is_finite(spread)) return;
  // The terms may have a constant factor.
  const double factor = spread > 0 ? sum_of(normcheck::view(terms)) / spread : 1;
  const auto consider = [&](MomentErrors errors) {
    for (double& error : errors.squares) error *= factor;
    worst.consider(role == SumRole::centre ? errors.sum : errors.squares);
    is_plain_ = false;
  };
  if (!pivot_) pivot_ = x.front();
  if (contract.welford) consider(errors_of_welford(x, spread_));
  if (contract.shifted) consider(errors_of_shifting(x, *pivot_, spread_));
}

void SimulatedSum::add(Numbers terms, Numbers x, double start) {
  const Moments moments = moments_of(terms);
  terms_ += static_cast<double>(terms.size());
  count_ += moments.count;
  sizes_ += moments.sizes;
  squares_ += moments.squares;
  has_nan_ = has_nan_ || std::isnan(moments.sizes);
  if (!(moments.sizes < kNearOverflow) || moments.count == 0 || !is_float(*site_->node.type)) return;
  start = start_of_sum(start);
  is_plain_ = is_plain_ && start == 0;
  narrow_.add(terms, start);
  WorstOrder worst;
  add_in_each_order(terms, start, spread_, worst);
  if (site_->node.primitive == Primitive::sum) {
    consider_methods(terms, x, worst);
  } else if (const Unit unit = site_->node.as<Unit>(); unit.sum_bits != 0) {
    const int64_t promote_every = std::min(site_->contract.promote_every, 8 * spread_.depth);
    worst.consider(errors_of_unit(terms, start, unit.sum_bits, promote_every));
    // Cut factors are all too small, so the sum is.
    if (unit.is_tf32) allowance_ += 0x1p-10 * std::abs(sum_of(normcheck::view(terms)));
    is_plain_ = false;
  }
  for (int s = 0; s < kSamples; ++s) errors_[s] += worst.errors()[s];
}

bool settle_sum(Run element, bool has_nan_term, bool admits_nan_at_minus_infinity) {
  const double sum = *element[kValue];
  double& worst = *element[kWorst];
  double& state = *element[kState];
  if (state > 0 && state < kReached) worst = kNaN;
  // A compensated or a running sum takes one infinity from another. Minus infinity is a mask, and excuses nothing.
  const bool is_reached = state >= kReached || (!is_finite(sum) && (sum != -kInfinity || admits_nan_at_minus_infinity));
  state = is_reached ? kReached : 0;
  if (is_finite(sum)) return !std::isnan(worst);
  worst = std::isnan(worst) || (std::isnan(sum) && !has_nan_term) ? kNaN : 0;
  for (int s = 0; s < element.samples(); ++s) *element[kSample + s] = 0;
  return false;
}

void SimulatedSum::finish(Run element, uint64_t place) const {
  const Node& node = site_->node;
  const double sum = *element[kValue];
  double& worst = *element[kWorst];
  const bool is_product = node.primitive == Primitive::product;
  const bool is_centre = !is_product && node.as<Axes>().role == SumRole::centre;
  const bool is_bounded = settle_sum(element, has_nan_ || is_centre, is_product || is_centre);
  if (is_finite(sum) ? !(sizes_ < (is_float(*node.type) ? kNearOverflow : 0x1p53)) : has_zero_factor_) worst = kNaN;
  if (!is_bounded || !is_float(*node.type)) return;

  const auto parts = static_cast<double>(spread_.parts(static_cast<int64_t>(count_)));
  // Forming and scaling the terms, and the orders that were not tried.
  const Summing plain = summing(count_ / 4, parts, 1);
  const double centred = std::max(squares_ - sum * sum / std::max(count_, 1.0), 0.0);
  const double of_straying =
      centred * std::max(u * u / 3 * kStraying * count_ / parts / 6, 0.75 * cutting(count_, *site_).of_squares);
  const double of_values = std::sqrt(0.75 * (plain.of_total * sum * sum + plain.of_squares * squares_) + of_straying);
  // What the terms are off by is rounded as well, which shows where those errors cancel later.
  const double of_errors = u * std::sqrt(terms_) * worst;
  const double formed = of_values + of_errors + kFlush * count_;
  const double spread = root_mean_square(errors_);
  const double steps = row_sum_error({.lanes = spread_.lanes, .depth = spread_.depth}, static_cast<int64_t>(count_));
  const double simulated = kReach * std::sqrt(1.2 * spread * spread + formed * formed * (1.25 / 3));
  worst +=
      (is_plain_ ? std::min(simulated, (steps + 2 * u) * sizes_ + u * terms_ * worst + kFlush * count_) : simulated) +
      allowance_;
  // An allowance is a worst case already, and needs less margin.
  const double own = std::hypot(formed, allowance_ / 3);
  // Sums with equal terms may be taken in different orders, and then do not err alike.
  add_errors(element, errors_, own, own > 0 ? std::hypot(0.5, 0.75 * spread / own) : 0, node.index, place);
  tighten_by_samples(element, 1);
  narrow_.finish(element, node.index, place);
}

}  // namespace normcheck::formula
