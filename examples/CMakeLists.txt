# The tests build this as a user would. The target is here so that the compiler's warnings and the linters see it.
add_library(example_rms_norm MODULE EXCLUDE_FROM_ALL my_rms_norm.c)
target_link_libraries(example_rms_norm PRIVATE normcheck_header m)
