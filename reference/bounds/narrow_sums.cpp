#include "reference/bounds/narrow_sums.h"

#include "reference/bounds/noise.h"

namespace normcheck::formula {
namespace {

// Blocks of terms are dealt out to the parts in turn.
std::vector<double> parts_of(Numbers terms, size_t count, size_t block) {
  std::vector<double> parts(count);
  for (size_t first = 0; first < terms.size(); first += block) {
    for (const double term : terms.subspan(first, std::min(block, terms.size() - first)))
      parts[first / block % count] += term;
  }
  return parts;
}

}  // namespace

// Each of n parts is rounded, and so is each running total but the last, which is the result. With a sum S of terms t,
// the squares of the parts come to S^2 / n + sum(t^2), and those of the totals to a drift and a Brownian bridge.
Summing Narrowing::summing(double count) const {
  const double n = std::min(count, static_cast<double>(parts));
  if (n < 2) return {};
  const double variance = grid.epsilon * grid.epsilon / 12;
  return {variance * (n / 3 + 1 / n), variance * (1 + kStraying * n / 6)};
}

// A row's statistics are no sums that meet in memory, so of plain sums only results count.
Narrowing narrowing_of(const Site& site) {
  const Facts& facts = site.facts_of(&site.node);
  const Contract& contract = site.contract;
  if (facts.stored_in == nullptr || !is_float(*site.node.type)) return {};
  if (site.node.primitive == Primitive::sum && !facts.is_result) return {};
  const bool is_split = site.node.primitive == Primitive::product && contract.split_k > 0;
  return {std::max<int64_t>(is_split ? contract.split_k : contract.atomics, 1), facts.stored_in->grid(),
          !contract.takes_sums_as_simulated};
}

// In two parts and in all that are admitted; in stretches, as cuBLAS has them, and interleaved, as Triton does.
void NarrowSum::add(Numbers terms, double start) {
  const size_t most = std::min<size_t>(narrowing_.parts, terms.size());
  if (narrowing_.parts < 2 || terms.empty()) return;
  const Moments moments = moments_of(terms);
  moments_ = {moments_.count + moments.count, moments_.sizes + moments.sizes, moments_.squares + moments.squares};
  start_ += start;
  WorstOrder worst;
  const auto consider = [&](size_t count, size_t block) {
    std::vector<double> parts = parts_of(terms, count, block);
    worst.consider(errors_of_adding_on(narrowing_.grid, parts, start));
    std::ranges::reverse(parts);
    worst.consider(errors_of_adding_on(narrowing_.grid, parts, start));
  };
  consider(most, (terms.size() + most - 1) / most);
  if (most > 2) consider(2, (terms.size() + 1) / 2);
  for (const size_t block : {1, 32}) {
    if (most * block < terms.size()) consider(most, block);
  }
  for (int s = 0; s < kSamples; ++s) errors_[s] += worst.errors()[s];
}

void NarrowSum::finish(Run element, size_t node, uint64_t place) const {
  const auto [count, sizes, squares] = moments_;
  const Grid& grid = narrowing_.grid;
  const double parts = std::min(count, static_cast<double>(narrowing_.parts));
  if (parts < 2) return;
  const double sum = std::abs(*element[kValue]);
  const double start = std::abs(start_);
  double& worst = *element[kWorst];
  // A part may leave the range of f16 where the sum does not.
  if (start + std::min(sizes, sum + kReach * std::sqrt(squares)) > grid.highest) worst = kNaN;
  // For the other ways to cut and to order it. That alone gives the screen's bound.
  const auto [of_total, of_squares] = narrowing_.summing(count);
  const double variance = of_total * (sum * sum + 3 * start * start + 3 * sum * start) + of_squares * squares +
                          parts * grid.least * grid.least / 3;
  const double others = narrowing_.has_margin ? std::sqrt(variance) * kScreenReach / kReach : 0;
  const double proven = std::expm1((parts + 1) * grid.epsilon / 2) * (sizes + start) + parts * grid.least;
  const double simulated = kReach * std::hypot(root_mean_square(errors_), others);
  worst += std::min(simulated, proven);
  add_errors(element, errors_, others / std::sqrt(1.25 / 3), 0.5, node, ~place);
  tighten_by_samples(element, 1);
}

}  // namespace normcheck::formula
