# The tests build these as a user would. The targets are here so that the compiler's warnings and the linters see them.
add_library(example_libraries OBJECT EXCLUDE_FROM_ALL habits.c my_rms_norm.c gated_norm.c)
target_link_libraries(example_libraries PRIVATE normcheck_header)
if(NORMCHECK_TESTS)
  add_library(example_test OBJECT EXCLUDE_FROM_ALL gtest/rms_norm_test.cpp)
  target_link_libraries(example_test PRIVATE normcheck_check GTest::gtest)
endif()
