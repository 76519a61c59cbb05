# Not one of the stock back ends: it is meant to fail.
if(NORMCHECK_TESTS)
  set(backends_folder ${PROJECT_BINARY_DIR}/specimens)
  normcheck_backend(specimens ON_DEMAND casts.cpp library.cpp norms.cpp softmax.cpp steps.cpp)
endif()
