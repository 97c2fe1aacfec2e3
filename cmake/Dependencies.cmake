# scripts/install-packages installs all of these on Debian and Ubuntu.
find_package(Boost 1.74 REQUIRED CONFIG)
find_package(CLI11 REQUIRED)
find_library(Csv_LIBRARY csv REQUIRED)
find_package(Eigen3 3.4 REQUIRED NO_MODULE)
find_package(fmt 9 REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)
find_package(nlohmann_json 3.10 REQUIRED)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)

find_package(PkgConfig REQUIRED)
pkg_check_modules(Highway REQUIRED IMPORTED_TARGET libhwy>=1.0.3)
pkg_check_modules(SentencePiece REQUIRED IMPORTED_TARGET sentencepiece)
pkg_check_modules(Simdjson REQUIRED IMPORTED_TARGET simdjson>=3)
pkg_check_modules(Utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(XxHash REQUIRED IMPORTED_TARGET libxxhash>=0.8)
pkg_check_modules(Yaml REQUIRED IMPORTED_TARGET yaml-cpp)
pkg_check_modules(Zstd REQUIRED IMPORTED_TARGET libzstd)

# SentencePiece carries another version of Protocol Buffers under the same names, and the two crash
# if either sees the other. So ours is linked statically, and programs export none of it. Naming
# SentencePiece as its dependency puts it first on every link line, so that its symbols are taken.
#
# That archive cannot go into a shared object, so the Python module takes the shared library, again
# first. See python/CMakeLists.txt.
set(Protobuf_USE_STATIC_LIBS ON)
find_package(Protobuf REQUIRED)
cmake_path(REPLACE_EXTENSION Protobuf_LIBRARY .so OUTPUT_VARIABLE shared_protobuf)
foreach(kind STATIC SHARED)
  add_library(troupe::protobuf_${kind} ${kind} IMPORTED)
  target_link_libraries(troupe::protobuf_${kind} INTERFACE $<LINK_ONLY:PkgConfig::SentencePiece>)
endforeach()
set_target_properties(troupe::protobuf_STATIC PROPERTIES IMPORTED_LOCATION ${Protobuf_LIBRARY})
set_target_properties(troupe::protobuf_SHARED PROPERTIES IMPORTED_LOCATION ${shared_protobuf})
add_library(troupe::protobuf INTERFACE IMPORTED)
target_include_directories(troupe::protobuf INTERFACE ${Protobuf_INCLUDE_DIR})
target_link_libraries(troupe::protobuf INTERFACE
  $<IF:$<BOOL:$<TARGET_PROPERTY:TROUPE_IS_PYTHON_MODULE>>,troupe::protobuf_SHARED,troupe::protobuf_STATIC>)
target_link_options(troupe_options INTERFACE LINKER:--exclude-libs,ALL)

# Those with the libraries that a user's program links beside Troupe's own.
set(TROUPE_DEVELOPMENT_PACKAGES "libcsv-dev libfmt-dev libhwy-dev libopenmpi-dev libprotobuf-dev \
libsentencepiece-dev libsimdjson-dev libutf8proc-dev libxxhash-dev libyaml-cpp-dev libzstd-dev \
zlib1g-dev")
