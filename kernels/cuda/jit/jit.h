#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "kernels/cuda/gpus.h"
#include "kernels/cuda/jit/compiler.h"

namespace troupe::cuda {

/// One GPU's way to kernels that are compiled while it runs. Any thread may use it.
class Jit {
 public:
  /// Launches some work, and returns all its results.
  using Trial = std::function<std::vector<double>()>;

  Jit(const cudaDeviceProp& gpu, const CudaOptions& options)
      : gpu_(gpu), options_(options), compiler_(Compiler::of(gpu.major * 10 + gpu.minor)) {}

  [[nodiscard]] const cudaDeviceProp& gpu() const { return gpu_; }

  /// If NVRTC is missing, it says so.
  bool can_compile();

  /// See Compiler::kernel. It is null, with a note of the reason, if it does not compile.
  const void* kernel(const char* entry, const std::string& name,
                     const std::function<std::string()>& source);

  /// Where new kernels are checked, the first call for each runs both trials and compares them.
  bool trusts(const void* kernel, const Trial& compiled, const Trial& plain);

  /// Tells the user why a slower path runs, once for each text.
  void note(const std::string& text);

 private:
  const cudaDeviceProp& gpu_;
  const CudaOptions& options_;
  Compiler& compiler_;
  std::mutex mutex_;
  std::set<std::string> noted_;
  std::map<const void*, bool> verdicts_;
};

/// The values of the views, end to end. It waits for the stream.
std::vector<double> download_all(Stream& stream, std::span<const ConstView> views);

}  // namespace troupe::cuda
