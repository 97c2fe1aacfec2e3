troupe_library(api
  SOURCES
    batch_dealer.cc
    cell.cc
    checkpoint_folder.cc
    custom_op.cc
    evaluation.cc
    graph.cc
    identity.cc
    model.cc
    model_state.cc
    ops.cc
    predictor.cc
    pretrained.cc
    recording.cc
    remote_rows.cc
    roll_call.cc
    server.cc
    state_cell.cc
    step_passes.cc
    structured.cc
    text.cc
    trace_excerpt.cc
    trainer.cc
    trainer_state.cc
    transformer.cc
    worker.cc
    worker_state.cc
  PRIVATE troupe_train troupe_mpi)
target_include_directories(troupe_api PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
if(PROJECT_IS_TOP_LEVEL)
  add_library(troupe::troupe ALIAS troupe_api)
else()
  # A project that has fetched Troupe gets neither its warnings nor its inner headers. The run path
  # finds the CUDA plug-in.
  add_library(troupe_public INTERFACE)
  target_link_libraries(troupe_public INTERFACE $<LINK_ONLY:troupe_api>)
  target_include_directories(troupe_public INTERFACE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_features(troupe_public INTERFACE cxx_std_20)
  target_link_options(troupe_public INTERFACE LINKER:-rpath,${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
  add_library(troupe::troupe ALIAS troupe_public)
endif()

# The package names each library by its file, so it runs no other package's search and changes
# nothing in the user's project. Each comes before those that it needs, and Protocol Buffers
# before SentencePiece (see cmake/Dependencies.cmake).
include(CMakePackageConfigHelpers)
set(own_libraries
  api train shard plan report mpi actor checkpoint control comm config schema model heads data
  engine kernels base)
list(TRANSFORM own_libraries PREPEND troupe_)
set(other_libraries
  ${Protobuf_LIBRARY} ${SentencePiece_LINK_LIBRARIES} ${Utf8proc_LINK_LIBRARIES}
  ${Yaml_LINK_LIBRARIES} ${Highway_LINK_LIBRARIES} ${XxHash_LINK_LIBRARIES} ${ZLIB_LIBRARIES}
  ${Csv_LIBRARY} ${Simdjson_LINK_LIBRARIES} ${Zstd_LINK_LIBRARIES}
  ${MPI_C_LIBRARIES} $<TARGET_LINKER_FILE:fmt::fmt>)
list(JOIN own_libraries .a:lib hidden_archives)
set(hidden_archives lib${hidden_archives}.a)
if(TROUPE_SANITIZE)
  set(sanitizer_option -fsanitize=${TROUPE_SANITIZE})
endif()
set(archives ${CMAKE_INSTALL_LIBDIR}/troupe)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/troupe)
configure_package_config_file(${PROJECT_SOURCE_DIR}/cmake/troupeConfig.cmake.in troupeConfig.in
  INSTALL_DESTINATION ${package} PATH_VARS archives CMAKE_INSTALL_BINDIR CMAKE_INSTALL_INCLUDEDIR)
file(GENERATE OUTPUT troupeConfig.cmake INPUT ${CMAKE_CURRENT_BINARY_DIR}/troupeConfig.in)
write_basic_package_version_file(troupeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

install(DIRECTORY troupe TYPE INCLUDE)
install(TARGETS ${own_libraries} ARCHIVE DESTINATION ${archives})
install(FILES
  ${CMAKE_CURRENT_BINARY_DIR}/troupeConfig.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/troupeConfigVersion.cmake
  DESTINATION ${package})
