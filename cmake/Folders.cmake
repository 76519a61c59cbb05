# Compiles the target's files as one unit. That saves two thirds of the build, most of which goes into headers and their
# templates. File-local names must therefore differ within a target.
function(normcheck_build_as_one target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# Everywhere else products are never fused into sums. GCC does that only from -O2 on.
function(normcheck_fuse_products file)
  set_source_files_properties(${file} PROPERTIES COMPILE_OPTIONS "-ffp-contract=fast;-O3" SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# Lets the target, and those that link it, include this folder's headers by their path from the project's root. The root
# itself is on no include path, so an include of a folder that is not linked does not compile.
function(normcheck_expose target folder)
  cmake_path(ABSOLUTE_PATH folder NORMALIZE)
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${folder})
  string(REGEX REPLACE "/$" "" link ${PROJECT_BINARY_DIR}/include/${target}/${path})
  cmake_path(GET link PARENT_PATH parent)
  file(MAKE_DIRECTORY ${parent})
  file(CREATE_LINK ${folder} ${link} SYMBOLIC)
  target_include_directories(${target} PUBLIC ${PROJECT_BINARY_DIR}/include/${target})
endfunction()

# normcheck_layer(NAME FOLDER LINK...): the library normcheck_NAME, from all sources below the folder but tests.
# LINK is as for target_link_libraries.
function(normcheck_layer name folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${folder}/*.cpp)
  list(FILTER sources EXCLUDE REGEX "_test[.]cpp$")
  add_library(normcheck_${name} STATIC ${sources})
  normcheck_build_as_one(normcheck_${name})
  normcheck_expose(normcheck_${name} ${folder})
  target_link_libraries(normcheck_${name} ${ARGN})
endfunction()
