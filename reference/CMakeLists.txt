find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(Boost 1.74 REQUIRED CONFIG)

normcheck_layer(reference . PUBLIC normcheck_support PRIVATE Eigen3::Eigen Boost::headers)

if(NORMCHECK_TESTS)
  find_library(MPFR_LIBRARY mpfr REQUIRED)
endif()
normcheck_test(reference_test LINK normcheck_reference Eigen3::Eigen ${MPFR_LIBRARY})
