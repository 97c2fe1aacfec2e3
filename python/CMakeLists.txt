set(Python_EXECUTABLE ${TROUPE_PYTHON})
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_DIR OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3.1 REQUIRED CONFIG)

# The build tree has the package as a wheel does, so that PYTHONPATH=build/release/python finds it.
set(package ${CMAKE_CURRENT_BINARY_DIR}/troupe)
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS troupe/*.py troupe/py.typed)
foreach(source ${sources} ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${PROJECT_BINARY_DIR}/share)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()

# nanobind's own sources cannot be compiled in batches.
set(in_batches ${CMAKE_UNITY_BUILD})
set(CMAKE_UNITY_BUILD OFF)
nanobind_add_module(_engine NB_DOMAIN troupe NB_SUPPRESS_WARNINGS NOMINSIZE NOSTRIP
  bindings/errors.cc
  bindings/graph.cc
  bindings/layers.cc
  bindings/loaded_model.cc
  bindings/model.cc
  bindings/module.cc
  bindings/ops.cc
  bindings/serving.cc
  bindings/text_column.cc
  bindings/training.cc)
target_link_libraries(_engine PRIVATE troupe_api troupe_train)
target_compile_definitions(_engine PRIVATE TROUPE_VERSION="${PROJECT_VERSION}")
set_target_properties(_engine PROPERTIES
  TROUPE_IS_PYTHON_MODULE ON UNITY_BUILD ${in_batches} UNITY_BUILD_BATCH_SIZE 5
  LIBRARY_OUTPUT_DIRECTORY ${package} BUILD_WITH_INSTALL_RPATH ON)

# The package loads this empty library before the module. SentencePiece then comes in alone, and
# binds to its own Protocol Buffers before it could see the module's.
file(CONFIGURE OUTPUT empty.c CONTENT "")
add_library(_sentencepiece MODULE ${CMAKE_CURRENT_BINARY_DIR}/empty.c)
target_link_libraries(_sentencepiece PRIVATE -Wl,--no-as-needed PkgConfig::SentencePiece)
set_target_properties(_sentencepiece PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})

nanobind_add_stub(engine_stub MODULE troupe._engine OUTPUT ${package}/_engine.pyi
  PYTHON_PATH ${CMAKE_CURRENT_BINARY_DIR} PATTERN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/stub.pattern
  DEPENDS _engine _sentencepiece)

set(programs troupe)
foreach(plugin troupe_cuda troupe_parquet)
  if(TARGET ${plugin})
    list(APPEND programs ${plugin})
  endif()
endforeach()
add_custom_target(python_package DEPENDS engine_stub ${programs})

# From PREFIX/lib/pythonX.Y/site-packages/troupe. Open MPI's wheel has its libraries in PREFIX/lib,
# and where it is not installed, the system's are found.
set_target_properties(_engine PROPERTIES INSTALL_RPATH "$ORIGIN/bin;$ORIGIN/../../..")
if(NOT SKBUILD)
  return()
endif()
set(prefix_lib $ORIGIN/../../../..)
set(site $ORIGIN/../..)
set_target_properties(troupe PROPERTIES INSTALL_RPATH ${prefix_lib})
set_target_properties(troupe_parquet PROPERTIES INSTALL_RPATH "${site}/pyarrow;${prefix_lib}")
if(TARGET troupe_cuda)
  set_property(TARGET troupe_cuda APPEND PROPERTY INSTALL_RPATH
    ${site}/nvidia/cu${CUDAToolkit_VERSION_MAJOR}/lib ${site}/nvidia/nccl/lib)
endif()

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME python)
install(TARGETS _engine _sentencepiece DESTINATION troupe)
install(FILES ${package}/_engine.pyi DESTINATION troupe)
install(TARGETS ${programs} DESTINATION troupe/bin)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/configs ${PROJECT_SOURCE_DIR}/docs
  DESTINATION troupe/share/troupe)
