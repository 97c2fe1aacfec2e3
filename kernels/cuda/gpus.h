#pragma once

// The way to NVIDIA GPUs. Their back end is a plug-in, because linking cuBLAS would slow every
// start. Nothing is loaded until one of these functions is called.

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "kernels/device.h"

namespace troupe {

/// What a product in float32 may round its operands to, for the tensor cores. Its sums stay
/// float32.
enum class ProductPrecision : std::uint8_t { kFloat32, kTf32, kBfloat16 };

struct CudaOptions {
  ProductPrecision products = ProductPrecision::kFloat32;
  /// NCCL's file. If empty, that which TROUPE_NCCL names, or else the system's.
  std::string nccl_library;
  /// Whether loops and element-wise work become kernels of their own, through NVRTC.
  bool compiles = true;
  /// Whether each is used only once it has matched the plain path.
  bool checks_new_kernels = false;
  /// Is told, once for each reason, why something takes a slower path.
  std::function<void(const std::string&)> note;
};

struct GpuSurvey {
  int count = 0;         ///< Of those that CUDA_VISIBLE_DEVICES leaves.
  std::string why_none;  ///< Such as that there is no driver.
};

/// For a rank among others, before it starts a thread. A kernel that is loaded at its first launch
/// can wait behind NCCL for a stalled rank, for ever. NCCL likewise makes the host wait if it
/// connects two GPUs only when it first needs to.
void load_kernels_eagerly();

/// It takes no memory on any GPU.
GpuSurvey survey_gpus();

/// Throws InputError with the reason if there is no such GPU, no driver or no plug-in.
std::unique_ptr<Device> make_cuda_device(int index, const CudaOptions& options = {});

}  // namespace troupe
