# A back end sees the C header and common/, and nothing of the reference or the harness.
add_library(impls_common STATIC common/call.cpp common/library.cpp)
target_include_directories(impls_common PUBLIC .)
target_link_libraries(impls_common PUBLIC normcheck_header)

# The program takes every library in this folder as one of its own back ends.
set(backends_folder ${PROJECT_BINARY_DIR}/backends)

# normcheck_backend(NAME [ON_DEMAND] FILES...). One that is on demand is no part of the target `program`.
function(normcheck_backend name)
  cmake_parse_arguments(PARSE_ARGV 1 backend ON_DEMAND "" "")
  add_library(${name}_backend MODULE ${backend_UNPARSED_ARGUMENTS})
  target_link_libraries(${name}_backend PRIVATE impls_common)
  target_compile_definitions(${name}_backend PRIVATE NORMCHECK_VERSION="${PROJECT_VERSION}")
  normcheck_build_as_one(${name}_backend)
  set_target_properties(${name}_backend PROPERTIES PREFIX "" OUTPUT_NAME ${name}
                                                   LIBRARY_OUTPUT_DIRECTORY ${backends_folder})
  if(NOT backend_ON_DEMAND)
    add_dependencies(program ${name}_backend)
  endif()
endfunction()

# Where there is no GPU, only the tests and scripts/gpu-check wait for these to compile.
function(normcheck_gpu_backend name)
  normcheck_backend(${name} ON_DEMAND ${ARGN})
  add_dependencies(gpu_parts ${name}_backend)
  file(WRITE ${backends_folder}/${name}.missing "there was no GPU when normcheck was built")
endfunction()

# A back end that cannot be built leaves the reason, for `normcheck list` and the summary.
function(normcheck_missing_backend name reason)
  file(WRITE ${backends_folder}/${name}.missing "${reason}")
  file(REMOVE ${backends_folder}/${name}.so)
endfunction()

add_subdirectory(cpu)
add_subdirectory(specimens)
add_subdirectory(torch)
# A wheel has only those that need no further library.
if(NOT SKBUILD)
  foreach(folder cuda cudnn ggml onednn onnxruntime)
    add_subdirectory(${folder})
  endforeach()
endif()
