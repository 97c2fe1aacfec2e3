#include <array>

#include "core/base/environment.h"
#include "kernels/cuda/allocator.h"
#include "kernels/cuda/cuda_stream.h"
#include "kernels/cuda/jit/loop.h"
#include "kernels/cuda/nccl_fabric.h"
#include "kernels/cuda/plugin.h"
#include "kernels/cuda/registration.h"

namespace troupe::cuda {
namespace {

constexpr int kOldestArchitecture = 8;

class CudaDevice final : public Device {
 public:
  CudaDevice(int index, CudaOptions options)
      : options_(std::move(options)), gpu_(std::make_shared<Gpu>(index)) {
    check(cudaGetDeviceProperties(&properties_, index), "asking what the GPU is");
    if (properties_.major < kOldestArchitecture) {
      throw InputError("cannot use {}: the kernels need sm_80 or later", name());
    }
    if (const cudaError_t status = cudaSetDevice(index); status != cudaSuccess) {
      throw InputError("cannot use {}: {}", name(), cudaGetErrorString(status));
    }
    jit_ = std::make_unique<Jit>(properties_, options_);
    add_attention_kernels(kernels_);
    add_crf_kernels(kernels_);
    add_ctc_kernels(kernels_);
    add_matmul_kernels(kernels_);
    add_elementwise_kernels(kernels_);
    add_norm_kernels(kernels_);
    add_layer_norm_kernels(kernels_);
    add_multi_head_kernels(kernels_);
    add_pairwise_dot_kernels(kernels_);
    add_pool_kernels(kernels_);
    add_position_kernels(kernels_);
    add_row_kernels(kernels_);
    add_rowwise_kernels(kernels_);
    add_scatter_kernels(kernels_);
    add_update_kernels(kernels_);
  }

  [[nodiscard]] std::string description() const override {
    constexpr std::array kPrecisions{"", " with TF32", " with bfloat16 products"};
    return name() + kPrecisions.at(static_cast<int>(options_.products));
  }

  [[nodiscard]] const KernelTable& kernels() const override { return kernels_; }
  [[nodiscard]] bool is_host() const override { return false; }
  [[nodiscard]] std::optional<MemoryRoom> memory_room() const override { return memory_->room(); }

#ifdef TROUPE_HAS_NCCL
  std::unique_ptr<Fabric> open_fabric() override {
    const std::string library = options_.nccl_library.empty()
                                    ? environment("TROUPE_NCCL").value_or("")
                                    : options_.nccl_library;
    return open_nccl(gpu_, {properties_.uuid.bytes, sizeof properties_.uuid.bytes}, library);
  }
#endif

  Memory allocate(Index bytes) override { return memory_->allocate(bytes); }

  std::unique_ptr<Stream> create_stream() override {
    return std::make_unique<CudaStream>(*this, gpu_, pinned_, *jit_, options_.products);
  }

  std::shared_ptr<CompiledLoop> compile(const LoopBody& body) override {
    return compile_loop(body, *jit_);
  }

 private:
  [[nodiscard]] std::string name() const {
    return fmt::format("GPU {} ({}, sm_{}{}, {} MiB)", gpu_->index(), properties_.name,
                       properties_.major, properties_.minor, properties_.totalGlobalMem >> 20);
  }

  CudaOptions options_;
  cudaDeviceProp properties_{};
  std::shared_ptr<Gpu> gpu_;
  std::shared_ptr<Allocator> memory_ = std::make_shared<Allocator>(gpu_, Place::kDevice);
  std::shared_ptr<Allocator> pinned_ = std::make_shared<Allocator>(gpu_, Place::kPinnedHost);
  std::unique_ptr<Jit> jit_;
  KernelTable kernels_;
};

int count_gpus() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  if (status == cudaErrorInsufficientDriver) {
    throw InputError("the NVIDIA driver is missing, or too old for CUDA {}.{}",
                     CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
  }
  if (status != cudaSuccess && status != cudaErrorNoDevice) {
    throw InputError("CUDA does not start: {}", cudaGetErrorString(status));
  }
  if (const auto visible = environment("CUDA_VISIBLE_DEVICES")) {
    throw InputError("the driver finds no GPU, with CUDA_VISIBLE_DEVICES='{}'", *visible);
  }
  throw InputError("the driver finds no GPU");
}

std::unique_ptr<Device> make_device(int index, const CudaOptions& options) {
  return std::make_unique<CudaDevice>(index, options);
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const Plugin* troupe_cuda_plugin_3(
    KernelTable::Numbering numbering) {
  static constexpr Plugin kPlugin{count_gpus, make_device};
  KernelTable::numbering() = numbering;
  return &kPlugin;
}

}  // namespace troupe::cuda
