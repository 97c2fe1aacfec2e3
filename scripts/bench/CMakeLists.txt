add_executable(print_batches print_batches.cc)
target_link_libraries(print_batches PRIVATE troupe_train)

add_executable(bench_tree tree.cc)
target_link_libraries(bench_tree PRIVATE troupe_api)

add_executable(bench_peak peak.cc)
target_link_libraries(bench_peak PRIVATE troupe_kernels PkgConfig::Highway)

add_executable(bench_loader loader.cc)
target_link_libraries(bench_loader PRIVATE troupe_train)

add_executable(bench_collectives collectives.cc)
target_link_libraries(bench_collectives PRIVATE troupe_train troupe_mpi)
