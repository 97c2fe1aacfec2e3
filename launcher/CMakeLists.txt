add_executable(troupe
  arguments.cc
  attempt.cc
  caller.cc
  commands.cc
  doctor.cc
  final_status.cc
  grid.cc
  hosts.cc
  keeper.cc
  machine.cc
  main.cc
  mpirun.cc
  mpirun_reason.cc
  rank_arguments.cc
  rank_process.cc
  ranking.cc
  ranks.cc
  shipped_configs.cc
  supervisor.cc
  sweep.cc)
target_link_libraries(troupe PRIVATE troupe_export troupe_train troupe_mpi CLI11::CLI11)
set_source_files_properties(arguments.cc PROPERTIES
  COMPILE_DEFINITIONS TROUPE_VERSION="${PROJECT_VERSION}")

# The program finds its configs by the same path in the build tree and wherever it is installed.
file(RELATIVE_PATH shipped ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_DATADIR}/troupe)
set_source_files_properties(shipped_configs.cc PROPERTIES
  COMPILE_DEFINITIONS TROUPE_SHIPPED_FOLDER="${shipped}")
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/troupe)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/configs ${PROJECT_BINARY_DIR}/share/troupe/configs SYMBOLIC)

install(TARGETS troupe)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/configs DESTINATION ${CMAKE_INSTALL_DATADIR}/troupe)
