// The stand-in for NVRTC, and for the runtime's calls that load and start its kernels. The host's
// compiler turns the very source that NVRTC would get into a shared library, which is the "cubin".

#include <dlfcn.h>
#include <nvrtc.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <utility>

#include "core/base/environment.h"
#include "tests/cuda/emulator/cuda_language.h"
#include "tests/cuda/emulator/machine.h"

// NOLINTBEGIN(readability-identifier-naming, bugprone-reserved-identifier): the names are CUDA's.
struct _nvrtcProgram {
  std::map<std::string, std::string> files;
  std::string log;
  std::string code;
};

struct CUkern_st {
  void (*start)(const void* parameter) = nullptr;
  std::size_t parameter_bytes = 0;
  std::size_t most_shared_bytes = 48 << 10;
  std::string name;
};

struct CUlib_st {
  CUkern_st kernel;
};
// NOLINTEND(readability-identifier-naming, bugprone-reserved-identifier)

namespace troupe::emulator {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEntry = R"(
using Parameter = decltype(parameter_of(KERNEL));
extern "C" {
unsigned long parameter_bytes = sizeof(Parameter);
void start(const void* parameter) { KERNEL(*static_cast<const Parameter*>(parameter)); }
}
)";

std::string text_of(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream(file, std::ios::binary).rdbuf();
  return std::move(text).str();
}

class Folder {
 public:
  Folder() { require(mkdtemp(path_.data()) != nullptr, "there is no temporary folder"); }
  Folder(Folder&&) = delete;
  ~Folder() { fs::remove_all(path_); }

  fs::path operator/(const std::string& name) const { return fs::path(path_) / name; }

  void write(const std::string& name, std::string_view content) const {
    fs::create_directories((*this / name).parent_path());
    std::ofstream(*this / name, std::ios::binary) << content;
  }

 private:
  std::string path_ = fs::temp_directory_path() / "troupe-nvrtc-XXXXXX";
};

/// For tests of what happens when a real compiler or GPU goes wrong.
bool is_faulty() { return environment("TROUPE_EMULATED_FAULTY_NVRTC").has_value(); }

std::string own_file() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&own_file), &self);
  return fs::absolute(self.dli_fname);
}

nvrtcResult give_size(const std::string& text, std::size_t* size) {
  *size = text.size();
  return NVRTC_SUCCESS;
}

nvrtcResult give(const std::string& text, char* to) {
  text.copy(to, text.size());
  return NVRTC_SUCCESS;
}

}  // namespace
}  // namespace troupe::emulator

using namespace troupe::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

// It follows the emulator's headers, so that kernels which others compiled are not taken from the
// cache.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  const fs::path folder = TROUPE_SOURCE "/tests/cuda/emulator";
  const std::string text = text_of(folder / "intrinsics.h") + text_of(folder / "nvrtc_language.h");
  *major = is_faulty() ? 1 : 0;
  *minor = static_cast<int>(std::hash<std::string>()(text + std::string(kEntry)) >> 33);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int headers, const char* const* texts, const char* const* names) {
  const std::string_view text = source;
  const std::size_t end = text.find("(const __grid_constant__");
  const std::size_t start = text.rfind('\n', end) + 1;
  *program =
      new _nvrtcProgram{{{"kernel.cc", fmt::format("{}#define KERNEL {}{}", text,
                                                   text.substr(start, end - start), kEntry)}}};
  for (int at = 0; at < headers; ++at) (*program)->files[names[at]] = texts[at];
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return NVRTC_SUCCESS;
}

// The code starts with its length, as a cubin does in its own way.
nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int /*count*/, const char* const* options) {
  const Folder folder;
  for (const auto& [name, text] : program->files) {
    const std::size_t sum = is_faulty() ? text.find("return a + b;") : std::string::npos;
    folder.write(
        name, sum == std::string::npos ? text : std::string(text).replace(sum, 12, "return a - b"));
  }
  const std::string command = fmt::format(
      "cd '{0}' && LD_PRELOAD= '{1}' -std=c++20 -O1 -fPIC -shared -fno-semantic-interposition "
      "-fno-exceptions "
      "-fsanitize=alignment -fsanitize-undefined-trap-on-error -nostdlib -D__CUDA_ARCH__={2}0 -I. "
      "-I'{3}' -include tests/cuda/emulator/nvrtc_language.h kernel.cc '{4}' -lm -lc -o code 2>log",
      (folder / "").string(), TROUPE_COMPILER, std::strrchr(options[0], '_') + 1, TROUPE_SOURCE,
      own_file());
  // NOLINTNEXTLINE(concurrency-mt-unsafe, bugprone-command-processor): glibc's is safe.
  static_cast<void>(std::system(command.c_str()) != 0);
  program->log = text_of(folder / "log");
  const std::string library = text_of(folder / "code");
  program->code = fmt::format("{:015}\n{}", library.size(), library);
  return library.empty() ? NVRTC_ERROR_COMPILATION : NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, std::size_t* size) {
  return give_size(program->log, size);
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) { return give(program->log, log); }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) {
  return give_size(program->code, size);
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* code) { return give(program->code, code); }

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code,
                                cudaJitOption* /*options*/, void** /*values*/, unsigned /*count*/,
                                cudaLibraryOption* /*own_options*/, void** /*own_values*/,
                                unsigned /*own_count*/) {
  const auto* text = static_cast<const char*>(code);
  const Folder folder;
  folder.write("kernel.so", {text + 16, std::stoul(std::string(text, 15))});
  void* loaded = dlopen((folder / "kernel.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (loaded == nullptr) fail(dlerror());  // NOLINT(concurrency-mt-unsafe)
  *library = new CUlib_st{{reinterpret_cast<void (*)(const void*)>(dlsym(loaded, "start")),
                           *static_cast<std::size_t*>(dlsym(loaded, "parameter_bytes"))}};
  return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  library->kernel.name = name;
  *kernel = &library->kernel;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  const auto lock = lock_machine();
  require(attribute == cudaFuncAttributeMaxDynamicSharedMemorySize, "that is not emulated");
  if (std::cmp_greater(value, properties().sharedMemPerBlockOptin)) {
    return cudaErrorInvalidValue;
  }
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the signature is CUDA's.
  static_cast<CUkern_st*>(const_cast<void*>(kernel))->most_shared_bytes = value;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* /*kernel*/,
                                                          int /*threads*/, std::size_t /*shared*/) {
  *blocks = 1;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* /*kernel*/,
                                           const cudaLaunchConfig_t* config) {
  *clusters = properties().multiProcessorCount / static_cast<int>(config->attrs->val.clusterDim.x);
  return cudaSuccess;
}

// The parameter's type is unknown here, so its pointers are the words that name device memory.
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** parameters) {
  const auto& kernel = *static_cast<const CUkern_st*>(function);
  const auto words = std::make_shared<std::vector<std::uintptr_t>>(kernel.parameter_bytes / 8);
  std::memcpy(words->data(), *parameters, kernel.parameter_bytes);
  std::vector<void*> pointers;
  {
    const auto lock = lock_machine();
    if (config->dynamicSmemBytes > kernel.most_shared_bytes || kernel.parameter_bytes > 4096) {
      return cudaErrorInvalidValue;
    }
    for (std::uintptr_t& word : *words) {
      if (is_device_address(word)) pointers.push_back(&word);
    }
  }
  return queue_kernel(kernel.name, *config, pointers,
                      [start = kernel.start, words] { start(words->data()); });
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
