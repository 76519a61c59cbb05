if(NORMCHECK_PEERS)
  set(where PATHS ${NORMCHECK_PEERS} PATH_SUFFIXES lib include NO_DEFAULT_PATH NO_CACHE)
  find_library(ggml_base ggml-base ${where})
  find_library(ggml_cpu ggml-cpu ${where})
  find_path(ggml_include ggml-cpu.h ${where})
endif()

if(NOT ggml_base OR NOT ggml_cpu OR NOT ggml_include)
  normcheck_missing_backend(ggml "ggml comes with --peers, as in scripts/run --peers")
  return()
endif()

normcheck_backend(ggml activations.cpp cross_entropy.cpp graph.cpp library.cpp mxfp4.cpp norms.cpp)
target_include_directories(ggml_backend SYSTEM PRIVATE ${ggml_include})
# Not libggml itself, which would load the GPU back ends too.
target_link_libraries(ggml_backend PRIVATE ${ggml_cpu} ${ggml_base})
