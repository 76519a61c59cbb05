find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(Highway REQUIRED IMPORTED_TARGET libhwy>=1.0.3)

# With the sanitizers, the kernels for all instruction sets take longer to compile than the harness.
if(NORMCHECK_SANITIZE STREQUAL "QUICK")
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "${NORMCHECK_PLAIN_OPTIONS}"
                                      COMPILE_DEFINITIONS "${NORMCHECK_PLAIN_DEFINITIONS};NDEBUG")
  set(NORMCHECK_SANITIZE OFF)
endif()

normcheck_backend(cpu
  library.cpp team.cpp rows/fused.cpp rows/scalar.cpp rows/simd.cpp
  casts.cpp column_totals.cpp norm.cpp norm_gradient.cpp norm_linear.cpp normalizer.cpp quantized_layer_norm.cpp
  quantizer.cpp softmax.cpp
  layers/channel_norm.cpp layers/gated_rms_norm.cpp layers/glu.cpp layers/masked_softmax.cpp layers/modulated_norm.cpp
  layers/qk_norm_rope.cpp)
target_link_libraries(cpu_backend PRIVATE PkgConfig::Highway Threads::Threads)
set_source_files_properties(rows/scalar.cpp PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
set_source_files_properties(rows/fused.cpp rows/simd.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Each copy of Eigen gets a namespace of its own, or the linker would mix their functions.
function(add_products name)
  add_library(cpu_products_${name} OBJECT product.cpp)
  target_compile_definitions(cpu_products_${name} PRIVATE NORMCHECK_PRODUCTS=k${name}Products Eigen=Eigen${name})
  target_compile_options(cpu_products_${name} PRIVATE ${ARGN})
  target_link_libraries(cpu_products_${name} PRIVATE impls_common Eigen3::Eigen)
  target_link_libraries(cpu_backend PRIVATE cpu_products_${name})
endfunction()

add_products(Portable)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_products(Avx2 -mavx2 -mfma)
  # GCC 12 takes the undefined lanes of its own intrinsics for a mistake.
  add_products(Avx512 -mavx512f -mavx512dq -mfma -UEIGEN_MAX_ALIGN_BYTES -Wno-uninitialized)
endif()
