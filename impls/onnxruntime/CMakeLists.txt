# ONNX Runtime's CMake package misses the folder that conda puts its headers in, so we look for the files themselves.
if(NORMCHECK_PEERS)
  set(where PATHS ${NORMCHECK_PEERS} NO_DEFAULT_PATH NO_CACHE)
  find_library(ort_library onnxruntime ${where} PATH_SUFFIXES lib)
  find_path(ort_include onnxruntime_cxx_api.h ${where}
            PATH_SUFFIXES include/onnxruntime include/onnxruntime/core/session)
endif()

if(NOT ort_library OR NOT ort_include)
  normcheck_missing_backend(onnxruntime "ONNX Runtime comes with --peers, as in scripts/run --peers")
  return()
endif()

normcheck_backend(onnxruntime casts.cpp layers.cpp library.cpp model.cpp norms.cpp session.cpp softmax.cpp)
target_include_directories(onnxruntime_backend SYSTEM PRIVATE ${ort_include})
target_link_libraries(onnxruntime_backend PRIVATE ${ort_library})
