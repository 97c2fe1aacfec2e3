# This folder also builds by itself, against an installed Troupe:
#
#   cmake -S examples -B build/examples && cmake --build build/examples
cmake_minimum_required(VERSION 3.22)
project(troupe_examples LANGUAGES CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(troupe REQUIRED)
endif()

foreach(example custom_op pronounce tagger tree_lstm)
  add_executable(${example} ${example}.cc)
  target_link_libraries(${example} PRIVATE troupe::troupe)
endforeach()
