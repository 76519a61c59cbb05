#include "harness/judge/certify.h"

#include <gtest/gtest.h>

#include "harness/cases/testing.h"
#include "reference/description/rounding.h"

namespace normcheck {
namespace {

TEST(FastReference, AgreesWithTheExactOneOnAnyCase) {
  EXPECT_TRUE(holds_for_any_case([](const Case& test_case) {
    // The exact reference of a formula may need all its rows.
    if (test_case.elements() > 100) return;
    RC_ASSERT(certify_row(test_case, settled_contracts(test_case.problem(), {}).back()) <= kReferenceShare);
  }));
}

TEST(FastReference, HoldsUnderTheTightestContractAtALargeMean) {
  for (const char* id : {"layer_norm/f32/1x100003/offset=10000", "layer_norm_backward/f32/1x20000/offset=1000"}) {
    EXPECT_LE(certify_row(Case::parse(id), Contract::parse("depth=1,welford=false,shifted=false")), kReferenceShare);
  }
}

// exp(-1000) times an infinity is infinite, but NaN in doubles.
TEST(FastReference, HoldsWhereAProbabilityThatUnderflowsMeetsAnInfinity) {
  for (const char* id : {"log_softmax_backward/bf16/1x4/spike_last=1000/dy=inf",
                         "log_softmax_backward/f32/1x64/spike_last=1000/dy=inf/recompute=true"}) {
    EXPECT_LE(certify_row(Case::parse(id), {}), kReferenceShare) << id;
  }
  // About one such dloss in 44 is beyond f16.
  for (int seed = 0; seed < 300; ++seed) {
    const auto id =
        fmt::format("cross_entropy_backward/f16/1x5/spike_last=1000/dloss=32768/reduction=none/seed={}", seed);
    EXPECT_LE(certify_row(Case::parse(id), {}), kReferenceShare) << id;
  }
}

TEST(FastReference, IsCaughtWhenItIsWrong) {
  Operator broken = find_operator("layer_norm");
  broken.make_reference = [](const Problem& problem, const Contract& contract, Inputs& inputs, const Evaluation& how) {
    const Problem other(find_operator("layer_norm"), "f32", problem.shape(),
                        {{"eps", how.is_exact ? "1e-5" : "1.01e-5"}});
    return reference_for(other, contract, inputs, how);
  };
  EXPECT_THROW(certify_row({Problem(broken, "f32", {1, 8}, {}), {}, 1}, {}), std::logic_error);
}

}  // namespace
}  // namespace normcheck
