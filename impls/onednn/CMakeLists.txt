# Debian's CMake package for oneDNN does not load without OpenCL's files, so we look for the library itself.
if(NORMCHECK_PEERS)
  set(where PATHS ${NORMCHECK_PEERS} PATH_SUFFIXES lib include NO_DEFAULT_PATH)
endif()
find_library(dnnl_library dnnl ${where} NO_CACHE)
find_path(dnnl_include oneapi/dnnl/dnnl.hpp ${where} NO_CACHE)
find_package(OpenMP COMPONENTS CXX)

if(NOT dnnl_library OR NOT dnnl_include OR NOT OpenMP_CXX_FOUND)
  normcheck_missing_backend(onednn "oneDNN or OpenMP was not installed when normcheck was built")
  return()
endif()

normcheck_backend(onednn channel_norms.cpp library.cpp norms.cpp others.cpp primitive.cpp)
target_include_directories(onednn_backend SYSTEM PRIVATE ${dnnl_include})
target_link_libraries(onednn_backend PRIVATE ${dnnl_library})
# By its flag, not its path, so that the OpenMP runtime beside oneDNN is the one that is loaded.
target_link_options(onednn_backend PRIVATE ${OpenMP_CXX_FLAGS})
