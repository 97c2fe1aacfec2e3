#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

namespace troupe::cuda {

/// Builds CUDA source with NVRTC, which is loaded on first use, and keeps the results on disk. Any
/// thread may use it.
class Compiler {
 public:
  /// The process has one for each architecture, such as 90, and its kernels run on any such GPU.
  static Compiler& of(int architecture);

  /// Empty if NVRTC is there.
  [[nodiscard]] static const std::string& why_missing();

  /// The kernel `entry` of a source, which may include those of jit/headers.h. `name` stands for
  /// the source, which is written only if the name is new. If it does not compile, the first
  /// call throws Error and later ones give null.
  const void* kernel(const char* entry, const std::string& name,
                     const std::function<std::string()>& source);

 private:
  explicit Compiler(int architecture) : architecture_(architecture) {}

  int architecture_;
  std::mutex mutex_;
  std::map<std::string, const void*> kernels_;
};

}  // namespace troupe::cuda
