# Each test_*.py is a test. See conftest.py for the status 77.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE "/test_(.*)[.]py" "_\\1" name ${file})
  add_test(NAME ${name} COMMAND ${NORMCHECK_TEST_PYTHON} -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(${name} PROPERTIES LABELS python SKIP_RETURN_CODE 77 ENVIRONMENT
    "NORMCHECK_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTHONDONTWRITEBYTECODE=1")
endforeach()
