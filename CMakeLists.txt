cmake_minimum_required(VERSION 3.25)
project(normcheck VERSION 0.1.0 LANGUAGES C)

add_library(normcheck_header INTERFACE)
add_library(normcheck::header ALIAS normcheck_header)
target_include_directories(normcheck_header INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/impls/include>)

# A project that fetches normcheck gets the C header, which needs no other package, unless it asks for more.
option(NORMCHECK_HARNESS "Build the program and normcheck::check, not only normcheck::header" ${PROJECT_IS_TOP_LEVEL})
if(NOT NORMCHECK_HARNESS)
  return()
endif()
enable_language(CXX)

option(NORMCHECK_TESTS "Build the tests" OFF)
set(NORMCHECK_SANITIZE OFF CACHE STRING "ON for AddressSanitizer and UndefinedBehaviorSanitizer, or QUICK for most of that")
option(NORMCHECK_LINT "Leave out the flags that clang-tidy does not know" OFF)
set(NORMCHECK_CUDA_CHIPS "" CACHE STRING "Fewer GPUs to build for, as in 75,90")
set(NORMCHECK_PEERS "" CACHE PATH "A conda prefix whose libraries are used instead of the system's")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# No contraction into FMA: a case id must stand for the same bits on every machine.
set(host_options -ffp-contract=off -fno-math-errno -fno-trapping-math -Wall -Wextra -Wno-missing-field-initializers)
add_compile_options(-O2 "$<$<COMPILE_LANGUAGE:C,CXX>:${host_options}>")
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND NOT NORMCHECK_LINT)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ftree-vectorize;-fvect-cost-model=dynamic>")
endif()
add_compile_definitions(EIGEN_MAX_ALIGN_BYTES=32)
# A back end may be left as it is, and then shares its objects with an ordinary build in the compiler's cache.
get_directory_property(NORMCHECK_PLAIN_OPTIONS COMPILE_OPTIONS)
get_directory_property(NORMCHECK_PLAIN_DEFINITIONS COMPILE_DEFINITIONS)
if(NORMCHECK_SANITIZE)
  add_compile_options(-O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
else()
  add_compile_definitions(NDEBUG)
endif()
if(NORMCHECK_SANITIZE STREQUAL "QUICK")
  # These checks of each pointer double the time to compile, and AddressSanitizer finds most of what they do.
  add_compile_options(-fno-sanitize=null,vptr,pointer-overflow,object-size,alignment
                      --param=asan-instrumentation-with-call-threshold=0)
endif()

# An RPATH, unlike a RUNPATH, lets the program that loads us have its say: a Python from conda needs conda's libstdc++.
add_link_options(LINKER:--disable-new-dtags)

include(cmake/Packages.cmake)
include(cmake/Folders.cmake)
include(cmake/Tests.cmake)

# What a user runs: the program and its back ends.
add_custom_target(program)
include(cmake/Cuda.cmake)

add_subdirectory(support)
add_subdirectory(reference)
add_subdirectory(impls)
add_subdirectory(harness)
add_subdirectory(examples)
if(NORMCHECK_TESTS)
  add_subdirectory(tests)
endif()
include(cmake/Install.cmake)
