set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The build type of the sanitizer presets: quick to compile, with bounds checks in the containers.
set(CMAKE_CXX_FLAGS_CHECKED "-Og -g1 -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS")

# Most of a file's time goes to its headers and their templates, so files are compiled in batches.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
endif()
set(CMAKE_UNITY_BUILD_BATCH_SIZE 20)

# Unoptimised, Troupe is too slow to train with, so only a build type can ask for that.
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  string(APPEND CMAKE_CXX_FLAGS " ${CMAKE_CXX_FLAGS_RELEASE}")
endif()

find_program(CCACHE_PROGRAM ccache)
if(CCACHE_PROGRAM AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With a base directory, checkouts in different places share their cache entries. So do
  # builds in different locales, such as the one that Python sets for its children.
  set(CMAKE_CXX_COMPILER_LAUNCHER
      env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 CCACHE_SLOPPINESS=locale
      ${CCACHE_PROGRAM})
endif()

add_library(troupe_options INTERFACE)
target_include_directories(troupe_options INTERFACE ${PROJECT_SOURCE_DIR})
# Designated initializers leave fields at their defaults on purpose.
target_compile_options(troupe_options INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers $<$<BOOL:${TROUPE_WERROR}>:-Werror>)
if(CMAKE_UNITY_BUILD)
  # The whole of -Wshadow would report the private names of the other files in a batch.
  target_compile_options(troupe_options INTERFACE
    -Wno-shadow "$<$<CXX_COMPILER_ID:GNU>:-Wshadow=local;-Wno-subobject-linkage>")
endif()
if(TROUPE_SANITIZE)
  target_compile_options(troupe_options INTERFACE
    -fsanitize=${TROUPE_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(troupe_options INTERFACE -fsanitize=${TROUPE_SANITIZE})
else()
  # The same objects go into the Python module. It exports none of them, so calls may be inlined.
  target_compile_options(troupe_options INTERFACE -fPIC -fno-semantic-interposition)
endif()

# troupe_library(<name> SOURCES ... [PUBLIC <libraries>...] [PRIVATE <libraries>...])
function(troupe_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;PUBLIC;PRIVATE" ${ARGN})
  add_library(troupe_${name} STATIC ${ARG_SOURCES})
  target_link_libraries(troupe_${name} PUBLIC troupe_options ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
endfunction()

# troupe_protobuf(<file.proto> <variable>) sets the variable to the sources that protoc makes.
set(TROUPE_GENERATED ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${TROUPE_GENERATED})
function(troupe_protobuf file variable)
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  string(REGEX REPLACE "proto$" "pb" stem ${TROUPE_GENERATED}/${path})
  add_custom_command(
    OUTPUT ${stem}.cc ${stem}.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} -I ${Protobuf_INCLUDE_DIR}
            --cpp_out ${TROUPE_GENERATED} ${path}
    DEPENDS ${file})
  set(${variable} ${stem}.cc ${stem}.h PARENT_SCOPE)
endfunction()
