add_executable(troupe
  arguments.cc
  attempt.cc
  commands.cc
  devices.cc
  doctor.cc
  hosts.cc
  keeper.cc
  machine.cc
  main.cc
  mpirun.cc
  rank_process.cc
  supervisor.cc)
target_link_libraries(troupe PRIVATE troupe_train troupe_mpi CLI11::CLI11)
set_source_files_properties(arguments.cc PROPERTIES
  COMPILE_DEFINITIONS TROUPE_VERSION="${PROJECT_VERSION}")

include(GNUInstallDirs)
install(TARGETS troupe)
