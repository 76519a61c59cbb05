// Sums that are really taken in f32, in orders of all kinds and on awkward terms, against the bounds.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <numeric>

#include "reference/operators/formula/testing.h"

namespace normcheck::formula::testing {
namespace {

using Row = std::vector<float>;

float serial_sum(std::span<const float> terms) { return std::accumulate(terms.begin(), terms.end(), 0.0F); }

float tree_sum(std::span<const float> terms) {
  return terms.size() == 1 ? terms[0]
                           : tree_sum(terms.first(terms.size() / 2)) + tree_sum(terms.subspan(terms.size() / 2));
}

class SumOrder {
 public:
  explicit SumOrder(std::mt19937& random)
      : kind_(random() % 7),
        parts_(std::array{2, 3, 4, 8, 16, 32, 64, 100, 256, 1024}[random() % 10]),
        seed_(random()) {}

  float operator()(Row terms) const {
    if (kind_ == 1) std::ranges::reverse(terms);
    if (kind_ == 2) std::ranges::shuffle(terms, std::mt19937(seed_));
    if (kind_ <= 2) return serial_sum(terms);
    if (kind_ == 3) return tree_sum(terms);
    const bool has_lanes = kind_ != 6;
    Row sums(has_lanes ? parts_ : (terms.size() + parts_ - 1) / parts_);
    for (size_t i = 0; i < terms.size(); ++i) sums[has_lanes ? i % parts_ : i / parts_] += terms[i];
    return kind_ == 4 ? tree_sum(sums) : serial_sum(sums);
  }

  friend std::ostream& operator<<(std::ostream& out, const SumOrder& it) { return out << it.kind_ << "/" << it.parts_; }

 private:
  size_t kind_;
  size_t parts_;
  unsigned seed_;
};

// Normal or equal terms, perhaps in 16 bits, with a pattern of signs, and with spikes.
Row awkward_row(size_t size, std::mt19937& random) {
  const auto pick = [&](auto... choices) { return std::array{choices...}[random() % sizeof...(choices)]; };
  const float mean = pick(0.0F, 0.0F, 0.1F, 1.7F, 100.0F) * (1 + static_cast<float>(random() % 64) / 64);
  const float spread = mean == 0 ? 1 : pick(0.0F, 1e-4F, 1.0F);
  const size_t period = pick(0, 0, 1, 2, 4, 8, 16, 32, 64, 1000);
  const Grid grid = format(pick("f32", "f32", "bf16")).grid();
  Row row(size);
  for (size_t i = 0; i < size; ++i) {
    const float sign = period != 0 && i / period % 2 == 1 ? -1 : 1;
    row[i] = static_cast<float>(grid.round(sign * (mean + spread * std::normal_distribution<float>()(random))));
  }
  const float spike = pick(30.0F, 1e4F, 1e7F);
  for (int count = pick(0, 0, 1, 2); count > 0; --count)
    row[pick(size_t{0}, size - 1, random() % size)] = count == 1 ? spike : -spike;
  return row;
}

template <class Term>
Row each_of(size_t size, Term term) {
  Row terms(size);
  for (size_t i = 0; i < size; ++i) terms[i] = term(i);
  return terms;
}

std::pair<const char*, Row> computed(size_t formula, const Row& x, const Row& w, const SumOrder& add) {
  const size_t size = x.size();
  const auto n = static_cast<float>(size);
  if (formula == 0) return {"y = sum(x)", {add(x)}};
  if (formula == 1) return {"y = x @ w", {add(each_of(size, [&](size_t i) { return x[i] * w[i]; }))}};
  if (formula == 2) {
    const float top = std::ranges::max(x);
    const Row powers = each_of(size, [&](size_t i) { return std::exp(x[i] - top); });
    return {"y = softmax(x)", each_of(size, [&, sum = add(powers)](size_t i) { return powers[i] / sum; })};
  }
  const float mean = formula == 3 ? 0 : add(x) / n;
  const float rstd =
      1 / std::sqrt(add(each_of(size, [&](size_t i) { return (x[i] - mean) * (x[i] - mean); })) / n + 1e-5F);
  return {formula == 3 ? "y = x * rsqrt(mean(x * x) + 1e-5)" : "y = (x - mean(x)) * rsqrt(var(x) + 1e-5)",
          each_of(size, [&](size_t i) { return (x[i] - mean) * rstd; })};
}

Evaluated bounds_of(const char* lines, const Row& x, const Row& w, const std::string& contract = "") {
  return evaluate({formula_of(lines, "x = 'rows cols'\nw = 'cols'"), "f32", {1, std::ssize(x)}, {}},
                  {{"x", {x.begin(), x.end()}}, {"w", {w.begin(), w.end()}}}, contract);
}

TEST(FormulaSums, HoldInEveryOrderOnAwkwardTerms) {
  EXPECT_TRUE(rc::check([&] {
    std::mt19937 random(*rc::gen::resize(100, rc::gen::arbitrary<unsigned>()));
    const size_t size = std::array{2, 5, 33, 256, 1000, 4096, 30'000}[random() % 7];
    const size_t formula = random() % 5;
    const Row x = awkward_row(size, random);
    const Row w = awkward_row(size, random);
    const Evaluated bound = bounds_of(computed(formula, x, w, SumOrder(random)).first, x, w);
    const std::vector<double>& values = bound.values.at("y");
    const std::vector<double>& errors = bound.errors.at("y");
    for (int trial = 0; trial < 8; ++trial) {
      const SumOrder order(random);
      const auto [lines, got] = computed(formula, x, w, order);
      for (size_t i = 0; i < got.size(); ++i) {
        if (errors[i] == kAnything || std::abs(got[i] - values[i]) <= errors[i] + 0x1p-126) continue;
        RC_LOG() << lines << " of " << size << " terms such as " << x[1] << " in the order " << order;
        RC_ASSERT(std::abs(got[i] - values[i]) <= errors[i]);
      }
    }
    // A divisor may be within its error of 0: the variance of terms that are all but equal, and the sum of a softmax
    // of logits in the millions.
    RC_ASSERT(formula == 2 || formula == 4 || std::ranges::count(errors, kAnything) == 0);
  }));
}

// The variance of equal values is the square of their mean's error.
TEST(FormulaSums, AdmitTheSquareOfAnErrorThatAllTermsShare) {
  const Row x(4096, 1.7F);
  const float off = serial_sum(x) / 4096 - x[0];
  EXPECT_GT(bounds_of("y = var(x)", x, x).errors.at("y")[0], off * off);
}

TEST(FormulaSums, TakeAPromiseOfLanesForRowsAlone) {
  constexpr int64_t kRows = 70'000;
  const Row x(kRows, 0.7F);
  const Evaluated bound = evaluate({formula_of("y = sum(reshape(x, [-1]))", "x = 'rows 1'"), "f32", {kRows, 1}, {}},
                                   {{"x", {x.begin(), x.end()}}}, "lanes=64");
  EXPECT_GT(bound.errors.at("y")[0], std::abs(serial_sum(x) - bound.values.at("y")[0]));
}

TEST(FormulaSums, AdmitOneAccumulatorForTheLargestVocabulary) {
  Row x(262'208, 1e-8F);
  x.back() = 1;
  EXPECT_GT(bounds_of("y = sum(x)", x, x).errors.at("y")[0], 262'207 * 1e-8);
}

// The worst case of 4096 terms is 2.4e-4.
TEST(FormulaSums, AreBoundedNearWhatTheyLoseOnNormalTerms) {
  std::mt19937 random(1);
  const Row x = each_of(4096, [&](size_t) { return std::normal_distribution<float>()(random); });
  const auto share = [&](const std::string& contract) {
    const Evaluated bound = bounds_of("y = sum(x * x)", x, x, contract);
    return bound.errors.at("y")[0] / bound.values.at("y")[0];
  };
  EXPECT_LT(share(""), 1.5e-5);
  EXPECT_LT(share("lanes=64"), share("") / 3);
}

}  // namespace
}  // namespace normcheck::formula::testing
