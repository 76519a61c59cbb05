find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(Boost 1.74 REQUIRED CONFIG)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

# Each folder sees only those before it.
set(before normcheck_support)
foreach(folder IN ITEMS formats exact description graph language passes bounds execute)
  normcheck_layer(${folder} ${folder} PUBLIC ${before} PRIVATE Eigen3::Eigen Boost::headers ${XXHASH_LIBRARY})
  set(before normcheck_${folder})
endforeach()
normcheck_layer(operators operators PUBLIC ${before} PRIVATE Eigen3::Eigen Boost::headers)

# The operators that are formulas become strings in the program.
file(GLOB files CONFIGURE_DEPENDS operators/files/*.toml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
foreach(file IN LISTS files)
  cmake_path(GET file FILENAME name)
  file(READ ${file} text)
  string(APPEND formula_files "{\"${name}\", R\"file(${text})file\"},\n")
endforeach()
file(CONFIGURE OUTPUT formula_files.inc CONTENT "@formula_files@" @ONLY)
target_include_directories(normcheck_operators PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

if(NORMCHECK_TESTS)
  find_library(MPFR_LIBRARY mpfr REQUIRED)
endif()
normcheck_test(reference_test LINK normcheck_operators Eigen3::Eigen ${MPFR_LIBRARY})
