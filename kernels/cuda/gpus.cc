#include "kernels/cuda/gpus.h"

#include <dlfcn.h>

#include <filesystem>

#include "core/base/environment.h"
#include "kernels/cuda/plugin.h"

namespace troupe {
namespace {

constexpr const char* kPluginFile = "libtroupe_cuda.so";

std::string loader_error() {
  return dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread.
}

std::string plugin_path() {
  if (const auto given = environment("TROUPE_CUDA_PLUGIN")) return *given;
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) {
    throw InputError("there is no NVIDIA driver ({})", loader_error());
  }
  const std::filesystem::path beside_program =
      std::filesystem::read_symlink("/proc/self/exe").replace_filename(kPluginFile);
  // A program that links the installed library has the plug-in's folder on its run path.
  return exists(beside_program) ? beside_program.string() : kPluginFile;
}

// It is never unloaded, as memory, events and exceptions all point into its code.
const cuda::Plugin& load_plugin() {
  const std::string path = plugin_path();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw InputError(
        "the CUDA plug-in does not load ({}); Troupe builds it only where nvcc is found",
        loader_error());
  }
  const auto entry = reinterpret_cast<cuda::PluginEntry>(dlsym(library, cuda::kPluginEntryName));
  if (entry == nullptr) throw InputError("{} is not the CUDA plug-in of this Troupe", path);
  return *entry(KernelTable::numbering());
}

const cuda::Plugin& plugin() {
  static const cuda::Plugin& loaded = load_plugin();
  return loaded;
}

}  // namespace

void load_kernels_eagerly() {
  ::setenv("CUDA_MODULE_LOADING", "EAGER", 0);  // NOLINT(concurrency-mt-unsafe)
  ::setenv("NCCL_RUNTIME_CONNECT", "0", 0);     // NOLINT(concurrency-mt-unsafe)
}

GpuSurvey survey_gpus() {
  try {
    return {.count = plugin().count_gpus()};
  } catch (const InputError& error) {
    return {.why_none = error.what()};
  }
}

std::unique_ptr<Device> make_cuda_device(int index, const CudaOptions& options) {
  const auto [count, why_none] = survey_gpus();
  if (count == 0) throw InputError("cannot use a GPU: {}", why_none);
  if (index < 0 || index >= count) {
    throw InputError("cannot use GPU {}: those visible are numbered 0 to {}", index, count - 1);
  }
  return plugin().make_device(index, options);
}

}  // namespace troupe
