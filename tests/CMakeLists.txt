find_package(GTest REQUIRED)
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
include(GoogleTest)

# .ci/run sets this, so that a machine which lacks something cannot pass on fewer tests.
set(without_hosts SKIP_RETURN_CODE 77)
if("$ENV{TROUPE_SKIP_NOTHING}")
  set(without_hosts "")
  if(NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT TROUPE_HAS_CUDA OR NOT TROUPE_NCCL_INCLUDE_DIR)
    message(FATAL_ERROR "TROUPE_SKIP_NOTHING is set, but the CUDA tests need nvcc, cuBLAS and nccl.h")
  endif()
endif()

# The tests spend their time in the libraries, and compile sooner this way.
add_compile_options($<$<CONFIG:Release>:-O1>)

troupe_library(test_support
  SOURCES support/device_under_test.cc support/temp_folder.cc support/workbench.cc
  PUBLIC troupe_engine GTest::gtest GTest::gmock)
target_compile_definitions(troupe_test_support PUBLIC
  TROUPE_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
# The linker must be able to leave device_under_test.cc out of a program that has its own.
set_target_properties(troupe_test_support PROPERTIES UNITY_BUILD OFF)

# One table of ops, linked once for each back end.
add_library(op_table OBJECT core/nn/transformer_test.cc core/ops/gradient_test.cc
  core/ops/structured_test.cc core/passes/fuse_test.cc core/passes/simplify_test.cc)
target_link_libraries(op_table PUBLIC troupe_test_support)

add_executable(core_tests
  kernels/check_test.cc
  kernels/cpu_test.cc
  kernels/expression_test.cc
  core/base/cgroup_test.cc
  core/base/file_test.cc
  core/base/message_test.cc
  core/config/config_test.cc
  core/data/arrow_table_test.cc
  core/data/batch_test.cc
  core/data/cache_test.cc
  core/data/dialect_test.cc
  core/data/events_test.cc
  core/data/external_sort_test.cc
  core/data/number_statistics_test.cc
  core/data/prepare_test.cc
  core/data/reader_test.cc
  core/data/shuffle_test.cc
  core/data/table_test.cc
  core/data/wordpiece_test.cc
  core/decode/class_scores_test.cc
  core/decode/decoder_test.cc
  core/decode/search_test.cc
  core/exec/executor_test.cc
  core/export/lowering_test.cc
  core/metrics/metrics_test.cc
  core/nn/cells_test.cc
  core/nn/state_cell_test.cc
  core/ops/op_kind_test.cc
  core/ops/ops_test.cc
  core/optim/keyed_table_test.cc
  core/optim/optim_test.cc
  core/optim/snapshot_test.cc
  core/optim/storage_test.cc
  core/tensor/tensor_test.cc)
target_link_libraries(core_tests PRIVATE
  op_table troupe_config troupe_export GTest::gtest_main
  nlohmann_json::nlohmann_json PkgConfig::Highway PkgConfig::Zstd ZLIB::ZLIB)
gtest_discover_tests(core_tests DISCOVERY_MODE PRE_TEST)

# One suite for the collectives, linked once with threads as its ranks and once with MPI.
add_library(conformance OBJECT dist/comm/conformance_test.cc)
target_link_libraries(conformance PUBLIC troupe_test_support troupe_comm)

add_library(toy_job OBJECT dist/train/toy_job.cc dist/train/toy_models.cc)
target_link_libraries(toy_job PUBLIC troupe_test_support troupe_train)

add_library(fuzz_targets OBJECT
  fuzz/encoder_target.cc fuzz/event_target.cc fuzz/input_targets.cc fuzz/prepared_target.cc
  fuzz/targets.cc)
target_link_libraries(fuzz_targets PUBLIC troupe_test_support troupe_train Boost::headers)
target_compile_options(fuzz_targets PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
if(TROUPE_SANITIZE MATCHES fuzzer)
  add_executable(fuzz fuzz/main.cc)
  # A static sanitizer would be hidden from the shared libraries, as Protocol Buffers must be.
  execute_process(COMMAND ${CMAKE_CXX_COMPILER} --print-file-name=lib/linux
                  OUTPUT_VARIABLE runtimes OUTPUT_STRIP_TRAILING_WHITESPACE)
  target_link_libraries(fuzz PRIVATE fuzz_targets)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer -shared-libsan LINKER:-rpath,${runtimes})
endif()

add_executable(threaded_tests
  dist/actor/actor_test.cc
  dist/comm/core_share_test.cc
  dist/comm/neighbours_test.cc
  dist/comm/threads_test.cc
  dist/control/coordinator_test.cc
  dist/train/generation_test.cc
  dist/train/placement_test.cc
  dist/train/recommend_test.cc
  dist/train/reproducible_test.cc
  dist/train/resume_test.cc
  dist/train/saving_test.cc
  dist/train/train_test.cc
  fuzz/targets_test.cc)
target_link_libraries(threaded_tests PRIVATE conformance fuzz_targets toy_job GTest::gtest_main)
gtest_discover_tests(threaded_tests DISCOVERY_MODE PRE_TEST PROPERTIES LABELS threaded)

add_library(api_programs OBJECT api/programs.cc)
target_link_libraries(api_programs PUBLIC troupe_api)

add_executable(api_tests
  api/autobatch_test.cc api/graph_test.cc api/placement_test.cc api/pretrained_test.cc
  api/structured_test.cc api/trainer_test.cc api/transformer_test.cc)
target_link_libraries(api_tests PRIVATE api_programs toy_job GTest::gtest_main)
gtest_discover_tests(api_tests DISCOVERY_MODE PRE_TEST)

# Open MPI frees little of what it allocates, in libraries that it unloads before a leak check.
set(mpi_environment ASAN_OPTIONS=detect_leaks=0 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
    OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_plm_rsh_agent=false)

add_executable(mpi_tests dist/comm/mpi_main.cc)
target_link_libraries(mpi_tests PRIVATE conformance troupe_mpi)
foreach(ranks 1 2 3)
  add_test(NAME Conformance.OverMpi/${ranks}
    COMMAND ${MPIEXEC_EXECUTABLE} -np ${ranks} --oversubscribe --allow-run-as-root --bind-to none
            $<TARGET_FILE:mpi_tests>)
  set_tests_properties(Conformance.OverMpi/${ranks} PROPERTIES
    LABELS mpi ENVIRONMENT "${mpi_environment}")
endforeach()

# Without troupe_options, since it is also loaded into programs that have no sanitizer.
add_library(write_hook MODULE launcher/write_hook.cc)
target_include_directories(write_hook PRIVATE ${PROJECT_SOURCE_DIR})

add_executable(test_program launcher/program.cc)
target_link_libraries(test_program PRIVATE troupe_api)

set(launcher_environment WRITE_HOOK=$<TARGET_FILE:write_hook>
    TROUPE=$<TARGET_FILE:troupe> TROUPE_SANITIZE=${TROUPE_SANITIZE} ASAN_OPTIONS=detect_leaks=0)

# The thread sanitizer cannot follow the emulator's fibers.
if(TROUPE_HAS_CUDA AND TROUPE_NCCL_INCLUDE_DIR AND NOT TROUPE_SANITIZE MATCHES thread)
  add_subdirectory(cuda)
endif()

# The rest are about the CPU, also on a machine that has GPUs.
list(APPEND launcher_environment CUDA_VISIBLE_DEVICES=-1)
set(suites cache checkpoints cluster commands daily errors export generation heads input misreads
           predict pretrained profile public_data ranking report retrieval run saving spans
           stored_models structured supervision sweep text transformers vectors)
if(NOT TROUPE_SANITIZE)
  list(APPEND suites shipped_configs)  # At their full size, these take minutes under a sanitizer.
endif()
foreach(suite ${suites})
  add_test(NAME Launcher.${suite}
    COMMAND Python3::Interpreter -B -m unittest -v test_${suite}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/launcher)
  set_tests_properties(Launcher.${suite} PROPERTIES
    LABELS mpi ENVIRONMENT "${launcher_environment}")
endforeach()
set_tests_properties(Launcher.public_data PROPERTIES SKIP_REGULAR_EXPRESSION "OK \\(skipped")

# These write Parquet with the pyarrow that the plug-in was built from.
if(TROUPE_ARROW_LIBRARIES)
  cmake_path(GET TROUPE_PYARROW PARENT_PATH with_pyarrow)
endif()
foreach(suite columns events numbers parquet retrieval_parquet)
  add_test(NAME Launcher.${suite}
    COMMAND Python3::Interpreter -B -m unittest -v test_${suite}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/launcher)
  set_tests_properties(Launcher.${suite} PROPERTIES
    LABELS mpi ENVIRONMENT "${launcher_environment};PYTHONPATH=${with_pyarrow}")
endforeach()

# These need tests/requirements.txt, so they take the Python that is on the path when they run.
set(suites onnx onnx_decoders onnx_outputs onnx_transformers pretrained_elsewhere pytorch
           pytorch_layers ranking_elsewhere retrieval_elsewhere structured_elsewhere tensorboard)
if(NOT TROUPE_SANITIZE)
  list(APPEND suites tutorial)
endif()
foreach(suite ${suites})
  add_test(NAME Elsewhere.${suite} COMMAND env python3 -B -m unittest -v test_${suite}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/launcher)
  set_tests_properties(Elsewhere.${suite} PROPERTIES
    LABELS mpi SKIP_REGULAR_EXPRESSION "OK \\(skipped" ENVIRONMENT "${launcher_environment}")
endforeach()

add_test(NAME Examples COMMAND Python3::Interpreter -B -m unittest -v test_examples
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/launcher)
set_tests_properties(Examples PROPERTIES LABELS mpi ENVIRONMENT "${launcher_environment}")

# scripts/test gives the Python that has tests/python/requirements.txt.
if(TROUPE_PYTHON)
  set(modules ${PROJECT_BINARY_DIR}/python:${CMAKE_CURRENT_SOURCE_DIR}/launcher)
  # With the compiler and the flags of this build, the wheel's objects are in ccache.
  set(python_environment PYTHONPATH=${modules}:${CMAKE_CURRENT_SOURCE_DIR}/python
      CXX=${CMAKE_CXX_COMPILER} SKBUILD_CMAKE_DEFINE=TROUPE_WERROR=${TROUPE_WERROR})
  foreach(suite manual model nn sklearn training wheel)
    add_test(NAME Python.${suite} COMMAND ${TROUPE_PYTHON} -m unittest -v test_${suite}
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/python)
    set_tests_properties(Python.${suite} PROPERTIES LABELS "mpi;python" ENVIRONMENT
      "${launcher_environment};${python_environment}")
  endforeach()
  set_tests_properties(Python.wheel PROPERTIES TIMEOUT 2400)  # As for Install.
endif()

add_test(NAME Install COMMAND Python3::Interpreter -B -m unittest -v test_install
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/launcher)
set(install_environment ${launcher_environment} CMAKE=${CMAKE_COMMAND} CXX=${CMAKE_CXX_COMPILER}
    TROUPE_WERROR=${TROUPE_WERROR})
if(TARGET troupe_emulator)
  list(APPEND install_environment
    EMULATOR=$<TARGET_FILE:troupe_emulator> EMULATED_PLUGIN=$<TARGET_FILE:troupe_cuda_emulated>)
endif()
# Without ccache, fetching Troupe builds it all again.
set_tests_properties(Install PROPERTIES
  LABELS mpi TIMEOUT 2400 ENVIRONMENT "${install_environment}")

add_test(NAME Launcher.multinode
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/cluster 4
          ${Python3_EXECUTABLE} -B -m unittest -v test_multinode
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/launcher)

add_test(NAME Launcher.launching COMMAND Python3::Interpreter -B -m unittest -v test_launching
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/launcher)
set_tests_properties(Launcher.launching PROPERTIES LABELS mpi ENVIRONMENT "${launcher_environment}")

add_test(NAME Launcher.launching_hosts
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/cluster 2
          ${Python3_EXECUTABLE} -B -m unittest -v test_launching_hosts
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/launcher)

add_test(NAME Launcher.faults
  COMMAND ${PROJECT_SOURCE_DIR}/scripts/cluster 3 ${Python3_EXECUTABLE} -B
          ${PROJECT_SOURCE_DIR}/scripts/checks/faults.py --rounds 4 --troupe $<TARGET_FILE:troupe>)

set_tests_properties(Launcher.multinode Launcher.launching_hosts Launcher.faults PROPERTIES
  LABELS multinode ${without_hosts} ENVIRONMENT "${launcher_environment}")

foreach(script benchmark check_includes)
  add_test(NAME Scripts.${script}
    COMMAND Python3::Interpreter -B -m unittest -v test_${script}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/scripts)
endforeach()

# See cmake/Dependencies.cmake.
add_test(NAME Build.SharesNoProtocolBuffersWithSentencePiece
  COMMAND ${CMAKE_NM} --dynamic --demangle $<TARGET_FILE:troupe>)
set_tests_properties(Build.SharesNoProtocolBuffersWithSentencePiece PROPERTIES
  PASS_REGULAR_EXPRESSION "sentencepiece::" FAIL_REGULAR_EXPRESSION "google::protobuf")

# Loading cuBLAS would cost every start a tenth of a second, and Arrow is as large.
add_test(NAME Build.LinksNothingOfCuda COMMAND ldd $<TARGET_FILE:troupe>)
set_tests_properties(Build.LinksNothingOfCuda PROPERTIES
  PASS_REGULAR_EXPRESSION "libmpi" FAIL_REGULAR_EXPRESSION "libcud|libcublas|libnccl|libarrow")
