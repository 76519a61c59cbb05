#include "reference/execute/multiply.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cmath>
#include <random>

namespace normcheck::formula {
namespace {

template <class Scalar>
void expect_fused_chains(void (*multiply)(const Multiplication<Scalar>&), int64_t rows, int64_t terms, int64_t cols) {
  std::mt19937 random(rows * terms + cols);
  std::vector<Scalar> a(rows * terms);
  std::vector<Scalar> b(terms * cols);
  for (std::vector<Scalar>* matrix : {&a, &b})
    std::ranges::generate(*matrix, [&] { return std::normal_distribution<Scalar>()(random); });
  const int64_t pitch = cols + 1;
  std::vector<double> c(rows * pitch, 1);
  multiply({a.data(), b.data(), c.data(), rows, terms, cols, pitch, 0.5});
  for (int64_t i = 0; i < rows * pitch; ++i) {
    Scalar sum = 0;
    for (int64_t k = 0; k < terms && i % pitch < cols; ++k)
      sum = std::fma(a[i / pitch * terms + k], b[k * cols + i % pitch], sum);
    RC_ASSERT(c[i] == 1 + 0.5 * sum);
  }
}

TEST(MatrixProducts, HaveTheSameBitsInEveryInstructionSet) {
  EXPECT_TRUE(rc::check([] {
    const auto size = [](int64_t most) { return *rc::gen::resize(100, rc::gen::inRange<int64_t>(1, most + 1)); };
    const auto [rows, terms, cols] = std::array{size(20), size(kPanelTerms), size(60)};
    for (const Multiplier& multiplier : multipliers()) {
      expect_fused_chains(multiplier.doubles, rows, terms, cols);
      expect_fused_chains(multiplier.floats, rows, terms, cols);
    }
  }));
}

}  // namespace
}  // namespace normcheck::formula
