// EXPECT_TRUE(normcheck::IsCorrect(kernel, "f32,bf16")); a failure prints the report.
#ifndef NORMCHECK_GTEST_H
#define NORMCHECK_GTEST_H

#include <gtest/gtest.h>
#include <normcheck/check.h>

#include <cstdlib>

namespace normcheck {

inline ::testing::AssertionResult IsCorrect(const nc_library* library, nc_request request = {}) {
  request.size = sizeof request;
  char* summary = nullptr;
  ::testing::AssertionResult result(nc_check(library, &request, &summary) == 0);
  result << "\n" << summary;
  std::free(summary);
  return result;
}

inline ::testing::AssertionResult IsCorrect(nc_kernel kernel, const char* dtypes = nullptr,
                                            const char* suite = nullptr) {
  kernel.size = sizeof kernel;
  const nc_library library = {sizeof library, NC_ABI_VERSION, "kernel", "", &kernel, 1};
  nc_request request{};
  request.suite = suite;
  request.ops = kernel.op;
  request.dtypes = dtypes;
  return IsCorrect(&library, request);
}

}  // namespace normcheck

#endif  // NORMCHECK_GTEST_H
