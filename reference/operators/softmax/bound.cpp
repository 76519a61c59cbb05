#include "reference/operators/softmax/bound.h"

#include "reference/bounds/rescales.h"
#include "reference/operators/by_hand/row_sums.h"
#include "reference/operators/softmax/portable.h"

namespace normcheck {
namespace {

// Keeps 0 x inf out of the products below: a masked class has p = 0 and no error.
template <class Values>
Array unless_masked(const Array& p, const Values& values) {
  return evaluated(
      p.binaryExpr(values, [](double share, double value) { return share > kFlush * kFlush ? value : 0; }));
}

}  // namespace

Bounded bound_log_softmax(Array logp, const Array& x, const Contract& contract, int64_t row) {
  Bounded bounded = Bounded::exactly(std::move(logp));
  if (bounded.value.hasNaN()) {
    bounded.status = BoundStatus::tainted;
    return bounded;
  }
  const double max = x.maxCoeff();
  const double log_sum = -bounded.value.maxCoeff();
  const RowSums sums(contract, x.size(), row);
  const Array p = exponentials(bounded.value);

  // The relative error of the sum of exponentials.
  double sigma = sums.of(p * std::exp(log_sum));             // the sum
  sigma += 3 * u * sum_of(unless_masked(p, p * (max - x)));  // x - max, and its product with log2(e)
  sigma += 2 * exp_error(contract);                          // exp; the rescaling that joins lanes
  if (contract.online) sigma += exp_error(contract) * (p * rescales(x).min(sums.worst / u)).sum();

  double common = -std::log1p(-std::min(sigma, kTooWide));
  common += static_cast<double>(2 * contract.log_ulps) * u * log_sum;                 // log
  if (contract.lse_formed.value_or(true)) common += 2 * u * std::abs(max + log_sum);  // max + log(sum)
  bounded.error = evaluated(common + 3 * u * bounded.value.abs());                    // the subtractions
  if (sigma > kTooWide) bounded.status = BoundStatus::too_wide;
  return bounded;
}

Bounded bound_log_softmax_gradient(Array dx, const Bounded& logp, const Bounded& dy, const Contract& contract,
                                   int64_t row, const BoundedScalar& dlse) {
  Bounded bounded{std::move(dx), {}, {}, logp.status};
  const Array p = exponentials(logp.value);
  // p is exp(logp). This is the most that it can be, where logp is stored on the way.
  const Array stored_p = logp.allowance.size() == 0 ? p : evaluated(p * exponentials(unless_masked(p, logp.allowance)));
  // The error of logp, its product with log2(e), and exp.
  const Array shift = unless_masked(p, logp.error + 2 * u * logp.value.abs());
  const Array e_p = evaluated(stored_p * (exponentials(shift) - 1 + exp_error(contract)) + kFlush);
  if (!((e_p + stored_p - p).sum() <= kTooWide) && logp.status == BoundStatus::decided)
    bounded.status = BoundStatus::too_wide;

  const double total = std::abs(dy.value.sum()) + std::abs(dlse.value);
  const double a_total = dy.allowance.sum();
  // The sum, in which adding a zero is exact.
  const double sum_error =
      std::min(row_sum_error(contract, (dy.value != 0).count()), RowSums(contract, p.size(), row).of(dy.value));
  double e_total = sum_error * dy.value.abs().sum() + dy.error.sum();
  if (dlse.value != 0 || dlse.error != 0) e_total += dlse.error + u * total;  // joining the two
  bounded.error = e_p * (total + a_total + e_total) + stored_p * e_total + dy.error;
  bounded.error += 3 * u * (stored_p * total + dy.value.abs());  // the product, the subtraction, a division by the sum
  bounded.allowance = (stored_p - p) * total + stored_p * a_total;
  if (dy.allowance.size() != 0) bounded.allowance += dy.allowance;
  if (logp.status == BoundStatus::tainted) {
    // Where p is exactly 0, dx is dy.
    bounded.error = dy.error + 3 * u * dy.value.abs();
    bounded.allowance = dy.allowance;
    bounded.status = BoundStatus::limit;
  }
  if (dy.status == BoundStatus::tainted) bounded.status = joint(bounded.status, dy.status);
  if (dlse.status == BoundStatus::overflows) bounded.status = BoundStatus::overflows;
  return bounded;
}

// tanh is often made from exp, and its error then does not shrink near 0. The cap as an f32, its reciprocal and the two
// products add 5u.
Bounded bound_softcap(Array z, double cap, const Contract& contract) {
  const auto coarser = static_cast<double>(2 * std::max<int64_t>(contract.tanh_ulps - Contract().tanh_ulps, 0));
  Array error = evaluated(exp_error(contract) * (cap + z.abs()) + (5 + coarser) * u * z.abs());
  return {std::move(z), std::move(error)};
}

// Each moves its own logp, and all of them the sum.
void add_errors_of_logits(Bounded& logp, const Array& errors) {
  if (logp.status == BoundStatus::tainted) return;
  logp.error += errors + std::log(sum_of(exponentials(evaluated(logp.value + errors))));
}

BoundedScalar log_sum_exp(const Array& z, const Bounded& logp) {
  Eigen::Index top = 0;
  z.maxCoeff(&top);
  const double lse = z[top] - logp.value[top];
  return {lse, logp.error[top] + u * std::abs(lse), 0,  // adding the maximum
          lse * lse >= kNearOverflow ? BoundStatus::overflows : logp.status};
}

BoundedScalar smoothing_loss(const Array& spread, double share, const Array& z, const Bounded& logp,
                             const Contract& contract, int64_t row) {
  const Array terms = evaluated(-spread * logp.value);
  const double loss = sum_of(terms);
  if (!std::isfinite(loss)) return {loss, 0, 0, logp.status};
  const RowSums sums(contract, z.size(), row);
  // The sum; the smoothing as an f32, 1/n, and the products with both and with the weight.
  double error = (sums.of(terms) + 5 * u) * loss;
  double size = loss;
  if (contract.lse_formed.value_or(true)) {  // the form lse sum(spread) - sum(spread z), which cancels
    const Array products = evaluated(spread * z);
    size = sum_of(products.abs()) + sum_of(spread) * std::abs(log_sum_exp(z, logp).value);
    error = std::max(error, (sums.of(products) + 5 * u) * size);
  }
  return {loss, error + sum_of(spread * logp.error), logp.allowance.size() == 0 ? 0 : sum_of(spread * logp.allowance),
          size >= share * kNearOverflow ? BoundStatus::overflows : logp.status};
}

// The slope is 1 - t^2, with t = z / cap.
void pass_through_softcap(Bounded& dz, const Bounded& z, double cap) {
  const Array t = evaluated(z.value.abs() / cap);
  const Array slope = evaluated(1 - t * t);
  const Array e_t = evaluated(z.error / cap + 3 * u * t);        // t may be taken back from z
  const Array e_slope = evaluated((2 * t + e_t) * e_t + 2 * u);  // the square and the subtraction
  // Autograd multiplies by the cap, by the slope and by the cap's reciprocal.
  dz.error = evaluated(dz.error * (slope + e_slope) + dz.value.abs() * (e_slope + 4 * u * slope));
  dz.allowance = dz.allowance_times(slope + e_slope);
  dz.value *= slope;
}

// Where autograd also differentiates the maximum that was taken off, it sends minus the sum of dx to that element. The
// sum is 0, but for the errors of its terms and its own roundings.
void add_gradient_of_maximum(Bounded& dx, const Array& x, const Contract& contract, int64_t row) {
  if (!contract.max_differentiated || dx.status != BoundStatus::decided) return;
  const double residue = dx.error.sum() + (RowSums(contract, x.size(), row).of(dx.value) + u) * dx.value.abs().sum();
  dx.error += (x == x.maxCoeff()).cast<double>() * residue;
}

std::vector<Tightening> softmax_tightenings(const Problem& problem) {
  std::vector<Tightening> fields = {depth_tightening(), {"online=false"}, {"lse_formed=false", "lse_formed=true"}};
  if (!problem.op().forward.empty()) fields.push_back({"max_differentiated=false"});
  if (problem.dtype().bytes == 2) fields.push_back({"logp_rounded=false"});
  return fields;
}

}  // namespace normcheck
