#include "harness/cases/suites/suite.h"

#include <gmock/gmock.h>

#include "reference/operators/formula/formulas.h"

namespace normcheck {
namespace {

TEST(StockSuites, NameEachOperatorThatComesWithThem) {
  for (const Operator& op : operators()) EXPECT_EQ(is_in_a_stock_suite(op), formulas_of({op.name}).empty()) << op.name;
}

}  // namespace
}  // namespace normcheck
