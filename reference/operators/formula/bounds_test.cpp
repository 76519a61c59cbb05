// Real f32 arithmetic, and a model of tensor cores, against the bounds.
#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <numbers>
#include <numeric>
#include <utility>

#include "reference/operators/formula/testing.h"

namespace normcheck::formula::testing {
namespace {

// A formula that grows line by line, and is computed in f32 as it does, with each sum in an order of its own.
class RandomGraph {
 public:
  using Floats = std::vector<float>;
  static constexpr size_t kRows = 3;

  explicit RandomGraph(unsigned seed) : random_(seed), cols(std::array{1, 2, 7, 33, 100}[random_() % 5]) {
    const double mean = std::array{0.0, 3.0, 100.0}[random_() % 3];
    for (const std::string name : {"t0", "t1", "w"}) {
      Floats& values = values_.emplace_back((name == "w" ? cols : kRows) * cols);
      for (float& value : values)
        value = static_cast<float>(std::normal_distribution(name == "t0" ? mean : 0)(random_));
      if (random_() % 8 == 0) std::ranges::fill(values, values[0]);
      inputs[name].assign(values.begin(), values.end());
    }
    weights_ = values_.back();
    values_.pop_back();
    for (size_t count = 2 + random_() % 8; count > 0; --count) add_line();
  }

  [[nodiscard]] const Floats& result() const { return values_.back(); }

 private:
  std::mt19937 random_;

 public:
  size_t cols;
  std::string lines;
  Numbers inputs;

 private:
  float shuffled_sum(Floats terms) {
    std::ranges::shuffle(terms, random_);
    return std::accumulate(terms.begin(), terms.end(), 0.0F);
  }

  void add_line() {
    const size_t other = random_() % values_.size();
    const Floats a = values_.back();
    const Floats b = values_[other];
    const auto row_of = [&](size_t i) { return Floats(&a[i / cols * cols], &a[i / cols * cols] + cols); };
    Floats sums(kRows);
    for (size_t row = 0; row < kRows; ++row) sums[row] = shuffled_sum(row_of(row * cols));
    const auto dot = [&](size_t i) {
      Floats terms = row_of(i);
      for (size_t k = 0; k < cols; ++k) terms[k] *= weights_[k * cols + i % cols];
      return shuffled_sum(terms);
    };
    const auto n = static_cast<float>(cols);
    const std::vector<std::pair<const char*, std::function<float(size_t)>>> steps = {
        {"{0} + {1}", [&](size_t i) { return a[i] + b[i]; }},
        {"{0} * {1} - 0.3", [&](size_t i) { return std::fma(a[i], b[i], -0.3F); }},
        {"{0} / (abs({1}) + 0.5)", [&](size_t i) { return a[i] * (1 / (std::abs(b[i]) + 0.5F)); }},
        {"{0} * rsqrt({0} * {0} + 1e-3)", [&](size_t i) { return a[i] / std::sqrt(a[i] * a[i] + 1e-3F); }},
        {"exp(-abs({0}))", [&](size_t i) { return std::exp2(-std::abs(a[i]) * std::numbers::log2e_v<float>); }},
        {"tanh({0})", [&](size_t i) { return 1 - 2 / (std::exp(2 * a[i]) + 1); }},
        {"relu({0})", [&](size_t i) { return std::max(a[i], 0.0F); }},
        {"where({0} > {1}, {0}, -{1})", [&](size_t i) { return a[i] > b[i] ? a[i] : -b[i]; }},
        {"f32(bf16({0}))", [&](size_t i) { return static_cast<float>(format("bf16").grid().round(a[i])); }},
        {"{0} - max({0})", [&](size_t i) { return a[i] - std::ranges::max(row_of(i)); }},
        {"{0} - mean({0})", [&](size_t i) { return a[i] - sums[i / cols] / n; }},
        {"{1} * sum({0})", [&](size_t i) { return b[i] * sums[i / cols]; }},
        {"{0} @ w", dot},
        {"{0} @ w * 0.1", [&](size_t i) { return dot(i) * 0.1F; }},
    };
    const auto& [text, step] = steps[random_() % steps.size()];
    lines +=
        fmt::format("t{} = {}\n", values_.size(),
                    fmt::format(fmt::runtime(text), fmt::format("t{}", values_.size() - 1), fmt::format("t{}", other)));
    Floats& result = values_.emplace_back(a.size());
    for (size_t i = 0; i < a.size(); ++i) result[i] = step(i);
  }

  std::vector<Floats> values_;
  Floats weights_;
};

TEST(FormulaBounds, HoldForRandomGraphsInShuffledOrders) {
  double elements = 0;
  double sharp = 0;
  EXPECT_TRUE(rc::check([&] {
    const RandomGraph graph(*rc::gen::resize(100, rc::gen::arbitrary<unsigned>()));
    const Operator& op = formula_of(graph.lines, "t0 = 'rows cols'\nt1 = 'rows cols'\nw = 'cols cols'");
    const Evaluated bound =
        evaluate({op, "f32", {RandomGraph::kRows, static_cast<int64_t>(graph.cols)}, {}}, graph.inputs);
    for (size_t i = 0; i < graph.result().size(); ++i) {
      const double value = bound.values.begin()->second[i];
      const double error = bound.errors.begin()->second[i];
      RC_LOG() << graph.lines << graph.cols << " columns: " << graph.result()[i] << " for " << value << "\n";
      RC_ASSERT(error == kAnything || std::abs(graph.result()[i] - value) <= error + 0x1p-126);
      elements += 1;
      sharp += error >= 0 && error < 0.01 * (std::abs(value) + 1) ? 1 : 0;
    }
  }));
  EXPECT_GT(sharp / elements, 0.8);
}

struct TensorCore {
  size_t block;
  int bits;
  int kept_bits;  // by the accumulator
  size_t promote_every;
  const char* contract;
};

double cut(double value, double largest, int bits) {
  const double step = std::ldexp(binade(largest), -bits);
  return step == 0 ? 0 : std::trunc(value / step) * step;
}

// A block's products and the sum so far are aligned to the largest of them, cut towards zero, and added.
double modelled_dot(const TensorCore& core, const std::vector<double>& a, const std::vector<double>& b) {
  float total = 0;
  double sum = 0;
  for (size_t start = 0; start < a.size(); start += core.block) {
    std::vector<double> terms = {sum};
    for (size_t i = start; i < start + core.block; ++i) terms.push_back(a[i] * b[i]);
    const double largest = std::ranges::max(terms, {}, [](double term) { return std::abs(term); });
    sum = 0;
    for (const double term : terms) sum += cut(term, largest, core.bits);
    sum = cut(sum, sum, core.kept_bits);
    if ((start + core.block) % core.promote_every == 0) total += static_cast<float>(std::exchange(sum, 0));
  }
  return total;
}

TEST(FormulaBounds, HoldForTensorCoresUnderTheirContracts) {
  constexpr int64_t kWidth = 16384;
  const Problem problem(formula_of("y = f32(a) @ f32(b)", "a = 'rows cols: f16'\nb = 'cols: f16'"), "f32", {1, kWidth},
                        {});
  std::mt19937 random(1);
  for (const double mean : {0.0, 4.0}) {
    const Numbers given = random_inputs(problem, random, mean);
    for (const TensorCore& core : {TensorCore{8, 24, 23, kWidth, "tensor_cores"},
                                   {16, 25, 23, kWidth, "tensor_cores"},
                                   {32, 13, 13, kWidth, "hopper_fp8"},
                                   {32, 13, 13, 128, "hopper_fp8,promote_every=128"}}) {
      const Evaluated bound = evaluate(problem, given, core.contract);
      const double apart = std::abs(modelled_dot(core, given.at("a"), given.at("b")) - bound.values.at("y")[0]);
      EXPECT_LE(apart, bound.errors.at("y")[0]) << core.contract;
      if (core.bits == 13 && mean > 0) {
        EXPECT_GT(apart, evaluate(problem, given).errors.at("y")[0]) << core.contract;
      }
    }
  }
}

// A product loses up to 2u of its size, with a variance of a third of that squared. The screen clears four standard
// deviations, to within 4%.
void expect_screen_of_products(int steps, int64_t cols) {
  std::string lines = "y = x\n";
  for (int i = 0; i < steps; ++i) lines += i % 3 < 2 ? "y = y * across\n" : "y = where(x < 0, down, x) * y\n";
  const Problem problem(formula_of(lines, "x = 'rows cols'\nacross = 'cols'\ndown = 'rows 1'"), "f32", {5, cols}, {});
  std::mt19937 random(steps);
  Numbers given = random_inputs(problem, random, 8);
  for (size_t i = 0; i < given["x"].size(); i += 3) given["x"][i] *= -1;
  const auto product_at = [&](int64_t row, int64_t col) {
    const double x = given["x"][row * cols + col];
    const double chosen = x < 0 ? given["down"][row] : x;
    double y = x;
    for (int i = 0; i < steps; ++i) y *= i % 3 < 2 ? given["across"][col] : chosen;
    return y;
  };
  GivenInputs inputs(problem.op().tensors(problem), given);
  const auto reference = reference_for(problem, Contract(), inputs);
  reference->focus({.needs_bounds = false});
  int64_t row = 0;
  const Sink expect_row = [&](std::string_view /*output*/, const Expected& expected) {
    for (int64_t col = 0; col < cols; ++col) {
      const double y = product_at(row, col);
      ASSERT_EQ(expected.value[col], y);
      ASSERT_NEAR(expected.error[col] / (4 * std::sqrt(steps / 3.0) * 0x1p-23 * std::abs(y)), 1, 0.04);
    }
  };
  for (; row < problem.rows(); ++row) reference->row(row, expect_row);
}

// Such steps are made together, run by run.
TEST(FormulaBounds, OfTheScreenAddUpAlongAChainOfAnyLength) {
  for (const int steps : {6, 7, 8, 9, 20}) {
    for (const int64_t cols : {3, 256, 1003}) expect_screen_of_products(steps, cols);
  }
}

TEST(FormulaBounds, AdmitTf32OnlyUnderItsContract) {
  const Problem problem(formula_of("y = a @ b", "a = 'rows cols'\nb = 'cols'"), "f32", {1, 64}, {});
  std::mt19937 random(1);
  const Numbers given = random_inputs(problem, random, 4);
  Numbers short_factors = given;
  for (auto& entry : short_factors) {
    for (double& value : entry.second) value = cut(value, value, 10);
  }
  const Evaluated plain = evaluate(problem, given);
  const double apart =
      std::abs(modelled_dot({4, 24, 23, 64}, short_factors["a"], short_factors["b"]) - plain.values.at("y")[0]);
  EXPECT_GT(apart, plain.errors.at("y")[0]);
  EXPECT_LE(apart, evaluate(problem, given, "tf32").errors.at("y")[0]);
}

}  // namespace
}  // namespace normcheck::formula::testing
