# Each test_*.py is a test. See conftest.py for the status 77.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.py)
foreach(file IN LISTS files)
  string(REGEX REPLACE "/test_(.*)[.]py" "_\\1" name ${file})
  add_test(NAME ${name} COMMAND ${NORMCHECK_TEST_PYTHON} -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_tests_properties(${name} PROPERTIES LABELS python SKIP_RETURN_CODE 77 ENVIRONMENT
    "NORMCHECK_BUILD=${PROJECT_BINARY_DIR};PYTHONPATH=${PROJECT_BINARY_DIR}/python;PYTHONDONTWRITEBYTECODE=1")
endforeach()
# The longest start first, so that no core is left idle at the end.
set_tests_properties(python_pytorch python_serving_kernels python_recording cli_diagnosis cli_sweeps gpu_rehearsal
                     PROPERTIES COST 200)

# Stand-ins for NVIDIA's libraries, under their names.
if(CUDAToolkit_FOUND)
  add_library(mock_driver SHARED gpu/mock_driver.cpp)
  target_include_directories(mock_driver SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  set_target_properties(mock_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
                                               LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/mock)
  file(CREATE_LINK libcuda.so.1 ${PROJECT_BINARY_DIR}/mock/libnvidia-ml.so.1 SYMBOLIC)
endif()
if(TARGET cudnn_backend)
  add_library(mock_cudnn SHARED gpu/mock_cudnn.cpp)
  target_include_directories(mock_cudnn SYSTEM PRIVATE $<TARGET_PROPERTY:cudnn_backend,INCLUDE_DIRECTORIES>)
  set_target_properties(mock_cudnn PROPERTIES OUTPUT_NAME cudnn SOVERSION 9 CXX_VISIBILITY_PRESET default
                                              LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/mock/cudnn)
endif()
