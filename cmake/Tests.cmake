set(NORMCHECK_TEST_PYTHON python3 CACHE STRING "An interpreter with pytest and what the tests import")

if(NORMCHECK_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  find_package(rapidcheck REQUIRED)
endif()

# normcheck_test(NAME SOURCES ... LINK ...): one program of GoogleTest tests. The fixed seed is RapidCheck's.
function(normcheck_test name)
  if(NOT NORMCHECK_TESTS)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "SOURCES;LINK")
  add_executable(${name} ${test_SOURCES})
  target_compile_options(${name} PRIVATE -O1)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 5)
  target_link_libraries(${name} PRIVATE ${test_LINK} GTest::gtest_main GTest::gmock rapidcheck)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1 max_success=400")
endfunction()

# Each test_*.py in this folder is a test. See conftest.py for the status 77.
function(normcheck_pytest folder)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/test_*.py)
  foreach(file IN LISTS files)
    cmake_path(GET file STEM stem)
    string(REGEX REPLACE "(/.*)?/test_" "_" name ${folder}/${stem})
    add_test(NAME ${name} COMMAND ${NORMCHECK_TEST_PYTHON} -m pytest -q -rs ${file})
    set_tests_properties(${name} PROPERTIES LABELS python SKIP_RETURN_CODE 77 ENVIRONMENT
      "NORMCHECK_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTHONDONTWRITEBYTECODE=1")
  endforeach()
endfunction()
