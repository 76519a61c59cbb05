# For the audit. It is not one of the stock back ends, since it is meant to fail.
set(backends_folder ${PROJECT_BINARY_DIR}/specimens)
normcheck_backend(specimens
  activations.cpp casts.cpp grouped_norms.cpp library.cpp
  misbehaviour.cpp norms.cpp softmax.cpp specimens.cpp statistics.cpp steps.cpp)
file(MAKE_DIRECTORY ${backends_folder})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/pytorch ${backends_folder}/pytorch SYMBOLIC)
