# cmake -S examples/gtest -B build-mine -DCMAKE_PREFIX_PATH=WHERE_NORMCHECK_IS_INSTALLED
cmake_minimum_required(VERSION 3.20)
project(mine C CXX)

find_package(GTest REQUIRED)
find_package(normcheck REQUIRED)

# For normcheck run --impl ./libmine.so
add_library(mine SHARED ../my_rms_norm.c)
target_link_libraries(mine PRIVATE normcheck::header m)

add_executable(rms_norm_test rms_norm_test.cpp)
target_link_libraries(rms_norm_test PRIVATE mine normcheck::check GTest::gtest_main)
