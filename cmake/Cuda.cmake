# Sets TROUPE_HAS_CUDA if there is a CUDA toolkit to build the back end's host code against, and
# TROUPE_HAS_NVCC if its kernels are compiled for real GPUs too.
option(TROUPE_CUDA "Build the CUDA plug-in if the toolkit is found" ON)
if(TROUPE_CUDA)
  find_package(CUDAToolkit 12.8 QUIET)
endif()
if(NOT CUDAToolkit_FOUND OR NOT TARGET CUDA::cublasLt)
  message(STATUS "Troupe is built without CUDA")
  return()
endif()
set(TROUPE_HAS_CUDA ON)

# Only the header: the library is loaded when a job needs it.
find_path(TROUPE_NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})

# The sanitizers cannot see into a GPU. They check the kernels in the emulator.
if(CUDAToolkit_NVCC_EXECUTABLE AND NOT TROUPE_SANITIZE)
  set(TROUPE_HAS_NVCC ON)
  if(NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
  endif()
  if(NOT CMAKE_CUDA_COMPILER_LAUNCHER)
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
  endif()
  # CMake learnt nvcc's flag for C++20 in 3.25.2.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA_STANDARD 20)
  enable_language(CUDA)
endif()
