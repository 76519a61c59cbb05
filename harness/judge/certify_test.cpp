#include "harness/judge/certify.h"

#include <gtest/gtest.h>

#include "harness/cases/testing.h"
#include "reference/bound/rounding.h"

namespace normcheck {
namespace {

TEST(FastReference, AgreesWithTheExactOneOnAnyCase) {
  EXPECT_TRUE(holds_for_any_case([](const Case& subject) {
    // The exact reference of a formula may need all its rows.
    if (subject.problem().cols() * (subject.problem().op().variants ? subject.problem().rows() : 1) > 100) return;
    RC_ASSERT(certify_row(subject, readings(subject.problem(), {}).back()) <= kReferenceShare);
  }));
}

TEST(FastReference, HoldsUnderTheTightestContractAtALargeMean) {
  for (const char* id : {"layer_norm/f32/1x100003/offset=10000", "layer_norm_backward/f32/1x20000/offset=1000"}) {
    EXPECT_LE(certify_row(Case::parse(id), Contract::parse("depth=1,welford=false,shifted=false")), kReferenceShare);
  }
}

TEST(FastReference, IsCaughtWhenItIsWrong) {
  Operator broken = find_operator("layer_norm");
  broken.reference.fast = [](const Problem& problem, const Contract& contract, Inputs& inputs) {
    static const Problem other(find_operator("layer_norm"), "f32", problem.shape(), {{"eps", "1.01e-5"}});
    return other.op().reference.fast(other, contract, inputs);
  };
  EXPECT_THROW(certify_row({Problem(broken, "f32", {1, 8}, {}), {}, 1}, {}), std::logic_error);
}

}  // namespace
}  // namespace normcheck
