# Each test_*.py is a test. See conftest.py for the status 77.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE "/test_(.*)[.]py" "_\\1" name ${file})
  add_test(NAME ${name} COMMAND ${NORMCHECK_TEST_PYTHON} -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(${name} PROPERTIES LABELS python SKIP_RETURN_CODE 77 ENVIRONMENT
    "NORMCHECK_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTHONDONTWRITEBYTECODE=1")
endforeach()

find_package(Eigen3 3.4 REQUIRED NO_MODULE)
add_library(channel_scale OBJECT new_operator/channel_scale.cpp)
target_link_libraries(channel_scale PRIVATE normcheck_reference Eigen3::Eigen)
target_compile_options(channel_scale PRIVATE -O0)
normcheck_home(extended extended_check ${PROJECT_BINARY_DIR}/new_operator channel_scale)
