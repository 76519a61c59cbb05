#include <fmt/core.h>
#include <gtest/gtest.h>

#include "reference/description/operator.h"
#include "reference/operators/formula/testing.h"

namespace normcheck {
namespace {

// Python's recorder adds formulas while the cases of each operator are drawn up.
TEST(Operators, MayBeAddedWhileALoopGoesOverThem) {
  constexpr size_t kAdded = 200;
  const size_t count = operators().size();
  size_t seen = 0;
  for (const Operator& op : operators()) {
    EXPECT_EQ(&op, &find_operator(op.name));
    if (seen++ >= kAdded) continue;
    formula::testing::formula_of(fmt::format("y = x * {}", seen), "x = 'rows cols'");
  }
  EXPECT_EQ(seen, operators().size());
  EXPECT_GE(seen, count + kAdded);
  keep_operators(count);
}

}  // namespace
}  // namespace normcheck
