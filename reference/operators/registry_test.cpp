#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include "reference/description/operator.h"
#include "reference/language/formula.h"
#include "reference/operators/formula/testing.h"
#include "reference/operators/stock/stock.h"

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

// What the harness asks about an operator, but for its name, its options and its tensors.
std::string traits_of(const Operator& op) {
  std::string dimensions;
  for (const Dimension& one : op.dimensions)
    dimensions += fmt::format(" {}:{}:{}:{}:{}", one.name, one.least, one.step, one.folds, one.is_indexed);
  return fmt::format("{} {}{} {} {} {} {} {} {} {} {} {} {} {}", op.dtypes, op.dtypes_on_request, dimensions,
                     op.row_dimensions, op.recomputing, op.autograd_contract, op.is_layer, op.takes_any_rank,
                     op.takes_masks, op.guards_masks, op.follows_answers, op.blocks, op.overwrites,
                     op.lines->quotes_lines);
}

TEST(Operators, ThatAreBuiltInHaveTheTraitsOfAUsersCopyOfTheirFile) {
  int compared = 0;
  for (const Operator& op : stock_operators()) {
    if (op.dtypes != kFloatTypes) continue;  // no user's formula has codes or f64 for its dtype
    EXPECT_EQ(traits_of(lone_pass(op.formula, "copy.toml", !op.forward.empty())), traits_of(op)) << op.name;
    ++compared;
  }
  EXPECT_GE(compared, 26);
}

}  // namespace
}  // namespace normcheck
