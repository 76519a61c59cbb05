find_package(CLI11 REQUIRED)

# normcheck_frontend(NAME FILES...). These are objects, so that a test can link them with one more operator.
function(normcheck_frontend name)
  add_library(${name} OBJECT ${ARGN})
  normcheck_build_by_folder(${name})
  normcheck_expose(${name} .)
  target_link_libraries(${name} PUBLIC normcheck_commands)
endfunction()

normcheck_frontend(normcheck_cli cli/commands.cpp cli/flags.cpp cli/history_commands.cpp cli/list.cpp cli/main.cpp)
target_link_libraries(normcheck_cli PRIVATE CLI11::CLI11)
target_compile_options(normcheck_cli PRIVATE -O0)  # nothing here is hot, and CLI11 compiles twice as fast

normcheck_frontend(normcheck_embedded c/check.cpp python/calls.cpp python/core.cpp python/recorder.cpp)
target_include_directories(normcheck_embedded PRIVATE c/include)
target_compile_options(normcheck_embedded PRIVATE -O1)

# normcheck_home(PROGRAM LIBRARY FOLDER LINK...): the program and the same as a library, for C, C++ and Python, in a
# folder with what they look for beside themselves.
function(normcheck_home program library folder)
  add_executable(${program})
  add_library(${library} SHARED)
  target_link_libraries(${program} PRIVATE normcheck_cli ${ARGN})
  target_link_libraries(${library} PUBLIC normcheck_header PRIVATE normcheck_embedded ${ARGN})
  set_target_properties(${program} ${library} PROPERTIES OUTPUT_NAME normcheck RUNTIME_OUTPUT_DIRECTORY ${folder}
                                                         LIBRARY_OUTPUT_DIRECTORY ${folder})
  file(MAKE_DIRECTORY ${folder})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/suites ${folder}/suites SYMBOLIC)
  file(REMOVE_RECURSE ${folder}/python)
  # pytest finds the plugin by this, where pip has not installed the package.
  file(WRITE ${folder}/python/normcheck.dist-info/METADATA "Name: normcheck\nVersion: ${PROJECT_VERSION}\n")
  file(WRITE ${folder}/python/normcheck.dist-info/entry_points.txt "[pytest11]\nnormcheck = normcheck._pytest\n")
  file(CREATE_LINK ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/python/normcheck ${folder}/python/normcheck SYMBOLIC)
endfunction()

normcheck_home(normcheck normcheck_check ${PROJECT_BINARY_DIR})
add_library(normcheck::check ALIAS normcheck_check)
target_include_directories(normcheck_check PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/c/include>)
add_dependencies(program normcheck normcheck_check)
if(NORMCHECK_PEERS)
  # conda's libraries need conda's libstdc++, and a process keeps the first one that it finds.
  set_target_properties(normcheck PROPERTIES BUILD_RPATH ${NORMCHECK_PEERS}/lib)
  file(CREATE_LINK ${NORMCHECK_PEERS}/bin/python ${PROJECT_BINARY_DIR}/peers-python SYMBOLIC)
else()
  file(REMOVE ${PROJECT_BINARY_DIR}/peers-python)
endif()
