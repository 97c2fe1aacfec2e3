find_package(Boost 1.74 REQUIRED CONFIG COMPONENTS context)

# Stands in for the CUDA runtime, cuBLAS, NCCL and NVRTC. Nothing in this folder is installed.
add_library(troupe_emulator SHARED ${PROJECT_SOURCE_DIR}/core/base/message.cc
  emulator/cublas.cc emulator/memory.cc emulator/nccl.cc emulator/nvrtc.cc emulator/runtime.cc
  emulator/threads.cc)
target_link_libraries(troupe_emulator
  PUBLIC troupe_options fmt::fmt PRIVATE Boost::context PkgConfig::Utf8proc Threads::Threads)
target_include_directories(troupe_emulator SYSTEM PUBLIC
  ${CUDAToolkit_INCLUDE_DIRS} ${TROUPE_NCCL_INCLUDE_DIR})
target_compile_options(troupe_emulator PRIVATE -fno-semantic-interposition)
# CUDA's headers and the emulator's define the same macros.
set_target_properties(troupe_emulator PROPERTIES UNITY_BUILD OFF)
# A program may link it only for its choice of plug-in.
target_link_options(troupe_emulator INTERFACE LINKER:--no-as-needed)

# Source properties hold for one directory, so these files are CUDA only in their own.
set_source_files_properties(${TROUPE_CUDA_KERNELS} emulator_test.cu PROPERTIES
  LANGUAGE CXX
  COMPILE_OPTIONS "-include;tests/cuda/emulator/cuda_language.h;-Wno-unknown-pragmas")

add_library(troupe_cuda_emulated MODULE ${TROUPE_CUDA_KERNELS})
target_link_libraries(troupe_cuda_emulated PRIVATE troupe_cuda_host troupe_emulator)
target_link_options(troupe_cuda_emulated PRIVATE LINKER:--no-undefined)
set_target_properties(troupe_cuda_emulated PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
target_compile_options(troupe_cuda_emulated PRIVATE -O1)  # In the sanitizer builds too.
if(NOT TROUPE_SANITIZE)
  # A GPU faults on a misaligned access.
  target_compile_options(troupe_cuda_emulated PRIVATE
    -fsanitize=alignment -fsanitize-undefined-trap-on-error)
endif()
set_source_files_properties(emulator/runtime.cc PROPERTIES COMPILE_DEFINITIONS
  TROUPE_EMULATED_PLUGIN="$<TARGET_FILE_NAME:troupe_cuda_emulated>")

set_source_files_properties(emulator/nvrtc.cc PROPERTIES COMPILE_DEFINITIONS
  "TROUPE_COMPILER=\"${CMAKE_CXX_COMPILER}\";TROUPE_SOURCE=\"${PROJECT_SOURCE_DIR}\"")

set(emulated_plugin TROUPE_CUDA_PLUGIN=$<TARGET_FILE:troupe_cuda_emulated>
    XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache)

# It runs on whichever plug-in it finds, so on a machine with a GPU it tests the real one.
add_executable(gpu_tests api_test.cc device_test.cc kernels_test.cc loops_test.cc)
target_link_libraries(gpu_tests PRIVATE api_programs op_table GTest::gtest_main)
add_dependencies(gpu_tests troupe_cuda_emulated)

function(add_emulated_test name program filter)
  add_test(NAME Cuda.${name} COMMAND ${program} --gtest_filter=${filter})
  set_tests_properties(Cuda.${name} PROPERTIES
    LABELS cuda-emulated ENVIRONMENT "${emulated_plugin};${ARGN}"
    FAIL_REGULAR_EXPRESSION " 0 tests from")
endfunction()

set(orders shuffled)
if(NOT TROUPE_SANITIZE)
  list(APPEND orders forward reverse)
endif()
foreach(order ${orders})
  add_emulated_test(Kernels/${order} gpu_tests "Kernels.*" TROUPE_EMULATED_ORDER=${order})
endforeach()
foreach(order ${orders})
  add_emulated_test(Loops/${order} gpu_tests "Loops/*" TROUPE_EMULATED_ORDER=${order})
endforeach()
add_emulated_test(Loops/sm_80 gpu_tests "Loops/*" TROUPE_EMULATED_ARCHITECTURE=80)
foreach(order ${orders})
  add_emulated_test(Structured/${order} gpu_tests "Structured.*" TROUPE_EMULATED_ORDER=${order})
endforeach()
add_emulated_test(Api gpu_tests "Api.*")
add_emulated_test(Device gpu_tests "GpuDevice.*")
add_emulated_test(OpTable gpu_tests "Ops/*")
add_emulated_test(Transformer gpu_tests "Transformer.*")

add_executable(emulated_tests emulator_test.cu jobs_test.cc ranks_test.cc
  ${PROJECT_SOURCE_DIR}/kernels/cuda/launch_queue.cc ${PROJECT_SOURCE_DIR}/kernels/cuda/view_set.cc)
target_link_libraries(emulated_tests PRIVATE conformance toy_job troupe_emulator GTest::gtest_main)
# It launches on the plug-in's stream class, whose type information the plug-in keeps to itself.
set_property(SOURCE emulator_test.cu APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=vptr)
add_dependencies(emulated_tests troupe_cuda_emulated)
add_emulated_test(Emulator emulated_tests "Emulator*")
add_emulated_test(Jobs emulated_tests "Jobs.*")
add_emulated_test(Ranks emulated_tests "Ranks.*")
add_emulated_test(Conformance emulated_tests "Conformance.*")

# Ranks as processes, in a program that knows of the emulator only through its environment.
add_dependencies(mpi_tests troupe_cuda_emulated)
add_test(NAME Cuda.ConformanceOverMpi
  COMMAND ${MPIEXEC_EXECUTABLE} -np 3 --oversubscribe --allow-run-as-root --bind-to none
          $<TARGET_FILE:mpi_tests>)
set_tests_properties(Cuda.ConformanceOverMpi PROPERTIES
  LABELS "cuda-emulated;mpi" ENVIRONMENT "${mpi_environment};${emulated_plugin}"
  FAIL_REGULAR_EXPRESSION "through host memory")

add_test(NAME Cuda.Launcher COMMAND Python3::Interpreter -B -m unittest -v test_gpus
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests/launcher)
set_tests_properties(Cuda.Launcher PROPERTIES
  LABELS "cuda-emulated;mpi" ENVIRONMENT "${launcher_environment};${emulated_plugin}")

if(TROUPE_HAS_NVCC)
  add_test(NAME Cuda.Ptxas COMMAND Python3::Interpreter -B -m unittest -v test_ptxas
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(Cuda.Ptxas PROPERTIES LABELS cuda-emulated
    ENVIRONMENT "PLUGIN=$<TARGET_FILE:troupe_cuda>;PTXAS=${CUDAToolkit_BIN_DIR}/ptxas")
  add_test(NAME Cuda.Nvrtc COMMAND Python3::Interpreter -B -m unittest -v test_nvrtc
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  # NVRTC opens its built-ins by name, and the loader may not know the toolkit's folder.
  set_tests_properties(Cuda.Nvrtc PROPERTIES LABELS cuda-emulated
    ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_append:${CUDAToolkit_LIBRARY_DIR}
    ENVIRONMENT "GPU_TESTS=$<TARGET_FILE:gpu_tests>;NVRTC=${CUDA_nvrtc_LIBRARY};${emulated_plugin}")
  add_test(NAME Cuda.RealPluginLoads COMMAND gpu_tests --gtest_filter=Plugin.*)
  set_tests_properties(Cuda.RealPluginLoads PROPERTIES LABELS cuda-emulated
    ENVIRONMENT "TROUPE_CUDA_PLUGIN=$<TARGET_FILE:troupe_cuda>;CUDA_VISIBLE_DEVICES=-1")
endif()
