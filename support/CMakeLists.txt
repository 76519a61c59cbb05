find_package(fmt REQUIRED)

add_library(normcheck_support STATIC input_error.cpp text.cpp)
target_include_directories(normcheck_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(normcheck_support PUBLIC fmt::fmt)
