# Names all that is missing in one line, since `pip install` from source does not go through scripts/setup.sh.
set(missing "")
foreach(pair IN ITEMS libeigen3-dev:eigen3/Eigen/Core libboost-dev:boost/version.hpp libhwy-dev:hwy/highway.h
                      libcli11-dev:CLI/CLI.hpp libfmt-dev:fmt/core.h libtomlplusplus-dev:toml++/toml.h
                      nlohmann-json3-dev:nlohmann/json.hpp libxxhash-dev:xxhash.h libbenchmark-dev:benchmark/benchmark.h
                      libminizip-dev:minizip/unzip.h zlib1g-dev:zlib.h libcsv-dev:csv.h)
  string(REPLACE ":" ";" pair ${pair})
  list(GET pair 0 package)
  list(GET pair 1 header)
  unset(folder)
  find_path(folder ${header} NO_CACHE)
  if(NOT folder)
    string(APPEND missing " ${package}")
  endif()
endforeach()
find_package(PkgConfig QUIET)
if(NOT PKG_CONFIG_FOUND)
  string(APPEND missing " pkg-config")
endif()
if(missing)
  # The leading space keeps CMake from wrapping the line.
  message(FATAL_ERROR " To build normcheck, first run: apt-get install${missing}")
endif()
