# Highway includes each of these once for each instruction set, so none can be in a batch.
set(vectorized
  cpu/attention.cc
  cpu/crf.cc
  cpu/ctc.cc
  cpu/dropout.cc
  cpu/elementwise.cc
  cpu/layer_norm.cc
  cpu/matmul.cc
  cpu/multi_head.cc
  cpu/pairwise_dots.cc
  cpu/pool.cc
  cpu/rows.cc
  cpu/softmax.cc
  cpu/update.cc)
set_source_files_properties(${vectorized} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

troupe_library(kernels
  SOURCES
    ${vectorized}
    check.cc
    check_rig.cc
    check_structured.cc
    check_transformer.cc
    device.cc
    cpu/cpu_device.cc
    cpu/cpu_stream.cc
    cpu/matmul_float64.cc
    cpu/norm.cc
    cpu/positions.cc
    cpu/thread_pool.cc
    cuda/gpus.cc
    expr/expression.cc
    expr/functions.cc
    expr/gradient.cc
    expr/parser.cc
  PUBLIC troupe_base Threads::Threads
  PRIVATE Eigen3::Eigen PkgConfig::Highway ${CMAKE_DL_LIBS})
# Eigen and Highway depend on inlining, which the sanitizer builds otherwise go without.
target_compile_options(troupe_kernels PRIVATE $<$<CONFIG:Checked>:-O1>)

# SVE's vectors have no size and cannot be members of a struct, so Arm runs NEON. The x86 sets left
# out add compile time and no speed.
target_compile_definitions(troupe_kernels PUBLIC
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_AVX3_DL|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

if(TROUPE_HAS_CUDA)
  add_subdirectory(cuda)
endif()
