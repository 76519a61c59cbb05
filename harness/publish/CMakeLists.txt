# The page's own files become one string in the program.
foreach(file IN ITEMS page.html page.css dom.js chart.js sections.js explorer.js)
  string(MAKE_C_IDENTIFIER ${file} name)
  file(READ page/${file} ${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${file})
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
file(CONFIGURE OUTPUT page_template.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)

add_library(normcheck_publish STATIC
  escape.cpp failure_list.cpp groups.cpp junit.cpp manifest.cpp overview.cpp page.cpp performance.cpp publication.cpp
  speed_table.cpp summary.cpp worst_points.cpp)
normcheck_build_by_folder(normcheck_publish)
target_include_directories(normcheck_publish PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(normcheck_publish PUBLIC normcheck_harness)
target_link_libraries(normcheck PRIVATE normcheck_publish)
