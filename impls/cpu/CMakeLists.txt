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
  product.cpp quantizer.cpp softmax.cpp
  layers/channel_norm.cpp layers/gated_rms_norm.cpp layers/glu.cpp layers/masked_softmax.cpp layers/modulated_norm.cpp
  layers/qk_norm_rope.cpp)
target_link_libraries(cpu_backend PRIVATE PkgConfig::Highway Threads::Threads)
set_source_files_properties(rows/scalar.cpp PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
set_source_files_properties(rows/fused.cpp rows/simd.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Of the targets above AVX-512 one will do, and each takes long to compile.
target_compile_definitions(cpu_backend PRIVATE HWY_WANT_AVX3_DL "HWY_DISABLED_TARGETS=(HWY_AVX3_DL-1)")

# Matrix products are those that the reference uses.
set(products ${PROJECT_SOURCE_DIR}/support/products)
target_sources(cpu_backend PRIVATE ${products}/multiply.cpp)
normcheck_fuse_products(${products}/multiply.cpp)
normcheck_expose(cpu_backend ${products})
