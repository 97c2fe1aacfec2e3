# NVRTC gets these as text.
foreach(header kernels/cuda/jit/loop.cuh kernels/cuda/jit/scalars.cuh kernels/cuda/jobs.cuh
               kernels/expr/primitive.h kernels/math/primitives.inl.h)
  file(READ ${PROJECT_SOURCE_DIR}/${header} text)
  string(APPEND jit_names "\"${header}\", ")
  string(APPEND jit_texts "R\"header(${text})header\", ")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${header})
endforeach()
configure_file(jit/headers.cc.in ${TROUPE_GENERATED}/jit_headers.cc @ONLY)

# The host code. The same objects go into the plug-in and into its emulated twin in tests/cuda.
add_library(troupe_cuda_host OBJECT
  ../../core/base/message.cc ../device.cc
  allocator.cc cuda_device.cc cuda_stream.cc gpu.cc launch_queue.cc matmul.cc staging.cc
  term_groups.cc view_set.cc
  jit/compiler.cc jit/elementwise.cc jit/jit.cc jit/loop.cc jit/loop_plan.cc jit/loop_source.cc
  jit/source.cc ${TROUPE_GENERATED}/jit_headers.cc)
target_link_libraries(troupe_cuda_host
  PUBLIC troupe_options fmt::fmt PkgConfig::Utf8proc PkgConfig::XxHash ${CMAKE_DL_LIBS})
target_include_directories(troupe_cuda_host SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
set_target_properties(troupe_cuda_host PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
if(TROUPE_NCCL_INCLUDE_DIR)
  target_sources(troupe_cuda_host PRIVATE nccl_fabric.cc)
  target_include_directories(troupe_cuda_host SYSTEM PUBLIC ${TROUPE_NCCL_INCLUDE_DIR})
  target_compile_definitions(troupe_cuda_host PRIVATE TROUPE_HAS_NCCL)
endif()

set(kernel_sources
  attention.cu bfloat16.cu crf.cu ctc.cu elementwise.cu layer_norm.cu multi_head.cu norm.cu
  pairwise_dots.cu pool.cu positions.cu rows.cu rowwise.cu scatter.cu update.cu)
list(TRANSFORM kernel_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
set(TROUPE_CUDA_KERNELS ${kernel_sources} CACHE INTERNAL "")

if(NOT TROUPE_HAS_NVCC)
  return()
endif()

add_library(troupe_cuda MODULE ${kernel_sources} $<TARGET_OBJECTS:troupe_cuda_host>)
target_include_directories(troupe_cuda PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(troupe_cuda PRIVATE
  CUDA::cublasLt fmt::fmt ${Utf8proc_LINK_LIBRARIES} ${XxHash_LINK_LIBRARIES} ${CMAKE_DL_LIBS})
target_link_options(troupe_cuda PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
# One PTX serves both architectures and later ones. It is left as text for tests/cuda/test_ptxas.py.
target_compile_options(troupe_cuda PRIVATE
  "--generate-code=arch=compute_80,code=[sm_80,sm_90,compute_80]" --no-compress
  --expt-relaxed-constexpr
  --diag-suppress=554  # nvcc warns of ConstView's conversion to itself, which `requires` rules out.
  $<$<BOOL:${TROUPE_WERROR}>:--Werror=all-warnings>)
# fmt 9 turns constexpr off under nvcc, and then does not compile as C++20.
target_compile_definitions(troupe_cuda PRIVATE FMT_USE_CONSTEXPR=1)
# clang-tidy reads the kernels as the emulator compiles them.
set_target_properties(troupe_cuda PROPERTIES
  CUDA_ARCHITECTURES OFF CUDA_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
  INSTALL_RPATH "$ORIGIN" INSTALL_RPATH_USE_LINK_PATH ON)

include(GNUInstallDirs)
install(TARGETS troupe_cuda LIBRARY DESTINATION ${CMAKE_INSTALL_BINDIR})
