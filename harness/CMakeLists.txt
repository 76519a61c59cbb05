find_package(benchmark REQUIRED)
find_package(Boost 1.74 REQUIRED CONFIG)
find_library(MINIZIP_LIBRARY minizip REQUIRED)
add_compile_definitions(NORMCHECK_VERSION="${PROJECT_VERSION}")

# Each folder sees only those before it. The harness knows back ends through the C header alone.
normcheck_layer(cases cases PUBLIC normcheck_operators PRIVATE ${MINIZIP_LIBRARY} ${XXHASH_LIBRARY} Boost::headers)
normcheck_layer(judge judge PUBLIC normcheck_cases PRIVATE ${XXHASH_LIBRARY})
normcheck_layer(run run PUBLIC normcheck_judge normcheck_header PRIVATE benchmark::benchmark Boost::headers)
normcheck_layer(diagnosis diagnosis PUBLIC normcheck_run)
normcheck_layer(results results PUBLIC normcheck_diagnosis PRIVATE Boost::headers)
normcheck_layer(commands commands PUBLIC normcheck_results)
# Nothing in these is hot. But not -O0: the linker takes the first copy of each template, such as std::string's, for all.
foreach(layer IN ITEMS results commands)
  target_compile_options(normcheck_${layer} PRIVATE -O1)
endforeach()
add_subdirectory(frontends)

# The files of the HTML report become one string in the program.
foreach(file IN ITEMS page.html page.css dom.js chart.js sections.js history.js explorer.js standings.js depth.js)
  string(MAKE_C_IDENTIFIER ${file} name)
  file(READ results/publish/page/${file} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS results/publish/page/${file})
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
file(CONFIGURE OUTPUT page_template.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)
target_include_directories(normcheck_results PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

add_executable(low-precision-study EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/scripts/tables/low_precision.cpp)
target_link_libraries(low-precision-study PRIVATE normcheck_run)
set_target_properties(low-precision-study PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

normcheck_test(harness_test LINK normcheck_commands)
if(NORMCHECK_TESTS)
  add_dependencies(harness_test cpu_backend specimens_backend low-precision-study)
  set_target_properties(harness_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
