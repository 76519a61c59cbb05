#include <normcheck/gtest.h>

#include <algorithm>

// A whole library, here that of my_rms_norm.c.
TEST(RmsNorm, IsCorrect) { EXPECT_TRUE(normcheck::IsCorrect(normcheck_library())); }

// One kernel. This one returns its input, so the check must not hold.
TEST(RmsNorm, IsNoCopy) {
  nc_kernel kernel{};
  kernel.op = "rms_norm";
  kernel.run = [](const nc_call* call, void* /*state*/) {
    const auto* x = static_cast<const float*>(nc_find_tensor(call, "x")->data);
    std::copy_n(x, call->rows * call->cols, static_cast<float*>(nc_find_tensor(call, "y")->data));
    return NC_OK;
  };
  const testing::AssertionResult result = normcheck::IsCorrect(kernel, "f32");
  EXPECT_FALSE(result);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "wrong value", result.message());
}
