find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(Boost 1.74 REQUIRED CONFIG)

add_library(normcheck_reference STATIC
  operators.cpp
  bound/accumulation.cpp bound/bounded.cpp bound/contract.cpp bound/row_sums.cpp
  exact/exact.cpp
  formats/codec.cpp formats/format.cpp
  norm/backward.cpp norm/bound.cpp norm/description.cpp norm/forward.cpp norm/operands.cpp
  norm_linear/norm_linear.cpp
  operator/option.cpp operator/problem.cpp operator/tensor.cpp
  quantize/casts.cpp quantize/quantizer.cpp quantize/scaling.cpp
  softmax/bound.cpp softmax/cross_entropy.cpp softmax/log_softmax.cpp softmax/portable.cpp)
target_link_libraries(normcheck_reference PUBLIC normcheck_support PRIVATE Eigen3::Eigen Boost::headers)
normcheck_build_by_folder(normcheck_reference)

if(NORMCHECK_TESTS)
  find_library(MPFR_LIBRARY mpfr REQUIRED)
endif()
normcheck_test(reference_test
  SOURCES bound/contract_test.cpp formats/format_test.cpp gradients_test.cpp operators_test.cpp
  LINK normcheck_reference Eigen3::Eigen ${MPFR_LIBRARY})
