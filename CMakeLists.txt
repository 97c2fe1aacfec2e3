cmake_minimum_required(VERSION 3.22)
project(troupe VERSION 0.1.0 LANGUAGES C CXX)

option(TROUPE_BUILD_TESTS "Build the tests, the examples and the benchmarks' helpers" ${PROJECT_IS_TOP_LEVEL})
option(TROUPE_WERROR "Treat compiler warnings as errors" OFF)
set(TROUPE_SANITIZE "" CACHE STRING "Sanitizers to build with, as given to -fsanitize=")

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Cuda.cmake)

add_subdirectory(core)
add_subdirectory(kernels)
add_subdirectory(dist)
add_subdirectory(launcher)

install(FILES README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Package.cmake)
endif()

if(TROUPE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
  add_subdirectory(scripts/bench)
endif()
