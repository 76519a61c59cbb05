find_package(CLI11 REQUIRED)

# normcheck_frontend(NAME FILES...)
function(normcheck_frontend name)
  add_library(${name} OBJECT ${ARGN})
  normcheck_build_as_one(${name})
  normcheck_expose(${name} .)
  target_compile_options(${name} PRIVATE -O1)
  target_link_libraries(${name} PUBLIC normcheck_commands)
endfunction()

normcheck_frontend(normcheck_cli cli/commands.cpp cli/flags.cpp cli/history_commands.cpp cli/list.cpp cli/main.cpp)
target_link_libraries(normcheck_cli PRIVATE CLI11::CLI11)

normcheck_frontend(normcheck_embedded c/check.cpp python/calls.cpp python/core.cpp python/recorder.cpp)
target_include_directories(normcheck_embedded PRIVATE c/include)

# The program, and the same as a library for C, C++ and Python, in a folder with what they look for beside themselves.
set(home ${PROJECT_BINARY_DIR})
add_executable(normcheck)
add_library(normcheck_check SHARED)
target_link_libraries(normcheck PRIVATE normcheck_cli)
target_link_libraries(normcheck_check PUBLIC normcheck_header PRIVATE normcheck_embedded)
set_target_properties(normcheck normcheck_check PROPERTIES OUTPUT_NAME normcheck RUNTIME_OUTPUT_DIRECTORY ${home}
                                                           LIBRARY_OUTPUT_DIRECTORY ${home})
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/suites ${home}/suites SYMBOLIC)
file(REMOVE_RECURSE ${home}/python)
# pytest finds the plugin by this, where pip has not installed the package.
file(WRITE ${home}/python/normcheck.dist-info/METADATA "Name: normcheck\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${home}/python/normcheck.dist-info/entry_points.txt "[pytest11]\nnormcheck = normcheck._pytest\n")
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/python/normcheck ${home}/python/normcheck SYMBOLIC)

add_library(normcheck::check ALIAS normcheck_check)
target_include_directories(normcheck_check PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/c/include>)
add_dependencies(program normcheck normcheck_check)
if(NORMCHECK_PEERS)
  # conda's libraries need conda's libstdc++, and a process keeps the first one that it finds.
  set_target_properties(normcheck PROPERTIES BUILD_RPATH ${NORMCHECK_PEERS}/lib)
  file(CREATE_LINK ${NORMCHECK_PEERS}/python/bin/python ${PROJECT_BINARY_DIR}/peers-python SYMBOLIC)
else()
  file(REMOVE ${PROJECT_BINARY_DIR}/peers-python)
endif()
