#include "support/products/multiply.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cmath>
#include <random>

namespace normcheck::formula {
namespace {

template <class Scalar, class Total>
void expect_fused_chains(void (*multiply)(const Multiplication<Scalar, Total>&), int64_t rows, int64_t terms,
                         int64_t cols, bool is_transposed) {
  std::mt19937 random(rows * terms + cols);
  const int64_t pitch = cols + 1;
  const auto [a_pitch, a_step] = is_transposed ? std::array<int64_t, 2>{1, rows} : std::array<int64_t, 2>{terms, 1};
  std::vector<Scalar> a(rows * terms);
  std::vector<Scalar> b(terms * pitch);
  for (std::vector<Scalar>* matrix : {&a, &b})
    std::ranges::generate(*matrix, [&] { return std::normal_distribution<Scalar>()(random); });
  std::vector<Total> c(rows * pitch, 1);
  multiply({a.data(), b.data(), c.data(), rows, terms, cols, pitch, 0.5, pitch, a_pitch, a_step});
  for (int64_t i = 0; i < rows * pitch; ++i) {
    Scalar sum = 0;
    for (int64_t k = 0; k < terms && i % pitch < cols; ++k)
      sum = std::fma(a[i / pitch * a_pitch + k * a_step], b[k * pitch + i % pitch], sum);
    RC_ASSERT(c[i] == 1 + Total{0.5} * sum);
  }
}

TEST(MatrixProducts, HaveTheSameBitsInEveryInstructionSet) {
  EXPECT_TRUE(rc::check([] {
    const auto size = [](int64_t most) { return *rc::gen::resize(100, rc::gen::inRange<int64_t>(1, most + 1)); };
    const auto [rows, terms, cols] = std::array{size(20), size(kPanelTerms), size(60)};
    const bool is_transposed = *rc::gen::arbitrary<bool>();
    for (const Multiplier& multiplier : multipliers().first(std::max<size_t>(multipliers().size() - 1, 1))) {
      expect_fused_chains(multiplier.doubles, rows, terms, cols, is_transposed);
      expect_fused_chains(multiplier.floats, rows, terms, cols, is_transposed);
      expect_fused_chains(multiplier.into_floats, rows, terms, cols, is_transposed);
    }
  }));
}

}  // namespace
}  // namespace normcheck::formula
