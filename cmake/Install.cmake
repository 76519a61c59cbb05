# The program finds all that it needs beside itself, in its home folder. A wheel has that inside the Python package.
include(CMakePackageConfigHelpers)

if(SKBUILD)
  set(home normcheck/home)
  set(package_folder .)
  set(prefix ${home}/)
  set(rpath $ORIGIN/lib)
else()
  set(home lib/normcheck)
  set(package_folder ${home}/python)
  set(prefix "")
  set(rpath "")
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/links)
  file(CREATE_LINK ../${home}/normcheck ${PROJECT_BINARY_DIR}/links/normcheck SYMBOLIC)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/links/ DESTINATION bin)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/python/normcheck.dist-info DESTINATION ${package_folder})
endif()
if(NORMCHECK_PEERS)
  set(rpath ${NORMCHECK_PEERS}/lib)
  install(FILES ${PROJECT_BINARY_DIR}/peers-python DESTINATION ${home})
endif()

set_target_properties(normcheck normcheck_check PROPERTIES INSTALL_RPATH "${rpath}")
set_target_properties(normcheck_header PROPERTIES EXPORT_NAME header)
set_target_properties(normcheck_check PROPERTIES EXPORT_NAME check)
install(TARGETS normcheck normcheck_check normcheck_header EXPORT normcheck
        DESTINATION ${home} INCLUDES DESTINATION ${prefix}include)
install(DIRECTORY impls/include/ harness/frontends/c/include/ DESTINATION ${prefix}include)
install(TARGETS specimens_backend DESTINATION ${home}/specimens)
install(DIRECTORY impls/specimens/pytorch DESTINATION ${home}/specimens PATTERN __pycache__ EXCLUDE)
install(DIRECTORY suites DESTINATION ${home})
install(DIRECTORY ${PROJECT_BINARY_DIR}/backends DESTINATION ${home} PATTERN "*.py" EXCLUDE)
install(FILES impls/torch/kernels.py DESTINATION ${home}/backends RENAME torch.py)
install(DIRECTORY harness/frontends/python/normcheck DESTINATION ${package_folder} PATTERN __pycache__ EXCLUDE)

install(EXPORT normcheck NAMESPACE normcheck:: FILE normcheck-config.cmake DESTINATION ${prefix}lib/cmake/normcheck)
write_basic_package_version_file(normcheck-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/normcheck-config-version.cmake DESTINATION ${prefix}lib/cmake/normcheck)

# A wheel brings the libraries that it needs, but for those that every system has.
if(SKBUILD)
  install(CODE "set(home \"\${CMAKE_INSTALL_PREFIX}/${home}\")")
  install(CODE [[
    file(GET_RUNTIME_DEPENDENCIES RESOLVED_DEPENDENCIES_VAR libraries
         EXECUTABLES $<TARGET_FILE:normcheck> MODULES $<TARGET_FILE:cpu_backend>
         PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc[+][+])[.]so")
    foreach(library IN LISTS libraries)
      cmake_path(GET library FILENAME name)
      file(REAL_PATH ${library} real)
      file(INSTALL ${real} DESTINATION ${home}/lib RENAME ${name} TYPE FILE)
    endforeach()
  ]])
endif()
