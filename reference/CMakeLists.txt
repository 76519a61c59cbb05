find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(Boost 1.74 REQUIRED CONFIG)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

normcheck_layer(reference . PUBLIC normcheck_support PRIVATE Eigen3::Eigen Boost::headers ${XXHASH_LIBRARY})

if(NORMCHECK_TESTS)
  find_library(MPFR_LIBRARY mpfr REQUIRED)
endif()
normcheck_test(reference_test LINK normcheck_reference Eigen3::Eigen ${MPFR_LIBRARY})
