if(NOT NORMCHECK_TESTS)
  normcheck_missing_backend(cuda-emulated "it is built with the tests, by scripts/test")
  return()
endif()
find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS context)

add_library(emulation INTERFACE)
target_include_directories(emulation SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(emulation INTERFACE impls_common Boost::context)
# A misaligned vector must stop the kernel, as on a GPU. AddressSanitizer cannot follow fibers.
target_compile_options(emulation INTERFACE -O1 -Wno-unknown-pragmas -fno-strict-aliasing -fno-sanitize=address
                                           -fsanitize=alignment -fsanitize-undefined-trap-on-error)

list(TRANSFORM kernel_files PREPEND ../)
set_source_files_properties(${kernel_files} PROPERTIES LANGUAGE CXX)
list(REMOVE_ITEM kernel_files ../norm.cu)
add_library(emulated_rest OBJECT library.cpp shim.cpp ../kernels.cpp ${kernel_files})
target_compile_definitions(emulated_rest PRIVATE NORMCHECK_VERSION="${PROJECT_VERSION}")
target_link_libraries(emulated_rest PUBLIC emulation)

function(emulated_backend name)
  normcheck_backend(${name} ON_DEMAND ../norm.cu)
  target_link_libraries(${name}_backend PRIVATE emulated_rest)
  set_target_properties(${name}_backend PROPERTIES UNITY_BUILD OFF)
endfunction()

emulated_backend(cuda-emulated)

# For the tests: the norm with one mistake planted in a copy of its source.
set(backends_folder ${PROJECT_BINARY_DIR}/specimens)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ../group.cuh)
file(READ ../group.cuh sound)

function(mutant name old new)
  string(REPLACE "${old}" "${new}" faulty "${sound}")
  if(faulty STREQUAL sound)
    message(FATAL_ERROR "group.cuh no longer has: ${old}")
  endif()
  file(CONFIGURE OUTPUT ${name}/cuda/group.cuh CONTENT "${faulty}" @ONLY)
  emulated_backend(${name})
  target_include_directories(${name}_backend BEFORE PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name})
endfunction()

if(NOT NORMCHECK_SANITIZE AND NOT NORMCHECK_LINT)
  mutant(no_barrier_after_writing "__syncthreads();  // every warp has written" "")
  mutant(no_barrier_after_reading "__syncthreads();  // every warp has read" "")
  mutant(wrong_mask "kAllLanes = 0xFFFFFFFF" "kAllLanes = 0xFFFF")
endif()
