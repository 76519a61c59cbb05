find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(tomlplusplus REQUIRED)
find_package(Boost 1.74 REQUIRED CONFIG)
find_library(CSV_LIBRARY csv REQUIRED)

normcheck_layer(support . PUBLIC fmt::fmt nlohmann_json::nlohmann_json
                PRIVATE tomlplusplus::tomlplusplus Boost::headers ${CSV_LIBRARY} ${CMAKE_DL_LIBS})
normcheck_fuse_products(products/multiply.cpp)
