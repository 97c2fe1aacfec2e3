#include "kernels/cuda/jit/compiler.h"

#include <fmt/format.h>
#include <nvrtc.h>
#include <xxhash.h>

#include <filesystem>
#include <fstream>
#include <optional>
#include <random>
#include <sstream>

#include "core/base/cache_folder.h"
#include "core/base/environment.h"
#include "kernels/cuda/gpu.h"
#include "kernels/cuda/jit/headers.h"
#include "kernels/cuda/shared_library.h"

namespace troupe::cuda {
namespace {

namespace fs = std::filesystem;

/// NVRTC's functions.
struct Nvrtc {
  SharedLibrary library{environment("TROUPE_NVRTC").value_or(""),
                        fmt::format("libnvrtc.so.{}", CUDART_VERSION / 1000), "nvrtcVersion"};

  TROUPE_FUNCTION(version, nvrtcVersion);
  TROUPE_FUNCTION(create, nvrtcCreateProgram);
  TROUPE_FUNCTION(destroy, nvrtcDestroyProgram);
  TROUPE_FUNCTION(compile, nvrtcCompileProgram);
  TROUPE_FUNCTION(log_size, nvrtcGetProgramLogSize);
  TROUPE_FUNCTION(log, nvrtcGetProgramLog);
  TROUPE_FUNCTION(code_size, nvrtcGetCUBINSize);
  TROUPE_FUNCTION(code, nvrtcGetCUBIN);
};

const Nvrtc& nvrtc() {
  static const Nvrtc loaded;
  return loaded;
}

std::string build(const std::string& source, const std::vector<std::string>& options) {
  const Nvrtc& library = nvrtc();
  nvrtcProgram program = nullptr;
  if (library.create(&program, source.c_str(), "kernel.cu",
                     static_cast<int>(jit_header_names().size()), jit_header_texts().data(),
                     jit_header_names().data()) != NVRTC_SUCCESS) {
    throw Error("NVRTC does not start");
  }
  const std::unique_ptr<nvrtcProgram, decltype(library.destroy)> owner(&program, library.destroy);
  const auto result = [&](auto get_size, auto get) {
    std::size_t size = 0;
    get_size(program, &size);
    std::string text(size, '\0');
    get(program, text.data());
    return text;
  };
  std::vector<const char*> words;
  for (const std::string& option : options) words.push_back(option.c_str());
  if (library.compile(program, static_cast<int>(words.size()), words.data()) != NVRTC_SUCCESS) {
    throw Error("NVRTC failed: {}", result(library.log_size, library.log).c_str());
  }
  return result(library.code_size, library.code);
}

std::string digest_of(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

/// A kernel's source and its code, which ends with its digest. The cache only saves time, so a file
/// that is damaged or cannot be written is passed over.
class CacheEntry {
 public:
  explicit CacheEntry(const std::string& source)
      : source_(source), stem_(cache_folder() / "kernels" / digest_of(source)) {}

  [[nodiscard]] std::optional<std::string> read() const {
    std::ostringstream all;
    all << std::ifstream(stem_.string() + ".cubin", std::ios::binary).rdbuf();
    const std::string file = std::move(all).str();
    std::string code = file.substr(0, file.size() - digest_of("").size());
    return code + digest_of(code) == file ? std::optional(std::move(code)) : std::nullopt;
  }

  void write(const std::string& code) const {
    std::error_code ignored;
    fs::create_directories(stem_.parent_path(), ignored);
    for (const auto& [ending, content] :
         {std::pair(".cu", source_), {".cubin", code + digest_of(code)}}) {
      const std::string draft = fmt::format("{}.{}", stem_.string(), std::random_device()());
      std::ofstream(draft, std::ios::binary) << content;
      fs::rename(draft, stem_.string() + ending, ignored);
    }
  }

 private:
  const std::string& source_;
  fs::path stem_;
};

}  // namespace

Compiler& Compiler::of(int architecture) {
  static std::mutex mutex;
  // Never destroyed, as CUDA may have ended by then.
  static auto& all = *new std::map<int, std::unique_ptr<Compiler>>;
  const std::scoped_lock lock(mutex);
  std::unique_ptr<Compiler>& compiler = all[architecture];
  if (!compiler) compiler.reset(new Compiler(architecture));
  return *compiler;
}

const std::string& Compiler::why_missing() { return nvrtc().library.why_missing(); }

const void* Compiler::kernel(const char* entry, const std::string& name,
                             const std::function<std::string()>& source) {
  const std::scoped_lock lock(mutex_);
  if (const auto found = kernels_.find(name); found != kernels_.end()) return found->second;
  const void*& kernel = kernels_[name];

  const std::vector<std::string> options{fmt::format("--gpu-architecture=sm_{}", architecture_),
                                         "--std=c++20", "--prec-div=false"};
  int major = 0;
  int minor = 0;
  nvrtc().version(&major, &minor);
  const std::string whole =
      fmt::format("// NVRTC {}.{} {}\n// Headers {}\n{}", major, minor, fmt::join(options, " "),
                  digest_of(fmt::to_string(fmt::join(jit_header_texts(), ""))), source());
  const CacheEntry cached(whole);
  std::optional<std::string> code = cached.read();
  if (!code) cached.write(code.emplace(build(whole, options)));

  cudaLibrary_t library = nullptr;
  check(cudaLibraryLoadData(&library, code->data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        "loading a compiled kernel");
  cudaKernel_t loaded = nullptr;
  check(cudaLibraryGetKernel(&loaded, library, entry), "loading a compiled kernel");
  return kernel = loaded;
}

}  // namespace troupe::cuda
