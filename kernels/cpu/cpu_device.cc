#include "kernels/cpu/cpu_device.h"

#include <hwy/targets.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "kernels/cpu/cpu_stream.h"
#include "kernels/cpu/registration.h"
#include "kernels/cpu/thread_pool.h"

namespace troupe {
namespace cpu {
namespace {

// From this size on, memory is mapped: it can then grow in place, and use huge pages, which spare
// a table's random lookups their misses in the TLB.
constexpr Index kMappedBytes = 4 << 20;

[[noreturn]] void fail_to_allocate(Index bytes) {
  throw Error("out of memory: could not allocate {} MiB", bytes >> 20);
}

Memory own_mapping(void* memory, Index bytes) {
  if (memory == MAP_FAILED) fail_to_allocate(bytes);
  ::madvise(memory, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(memory), [bytes](std::byte* data) { ::munmap(data, bytes); }};
}

// Highway numbers its targets so that the best is the lowest bit.
std::int64_t best_target() {
  const std::int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  return usable & -usable;
}

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(int threads) : pool_(threads) {
    add_attention_kernels(kernels_);
    add_crf_kernels(kernels_);
    add_ctc_kernels(kernels_);
    add_dropout_kernels(kernels_);
    add_matmul_kernels(kernels_);
    add_norm_kernels(kernels_);
    add_elementwise_kernels(kernels_);
    add_layer_norm_kernels(kernels_);
    add_multi_head_kernels(kernels_);
    add_pairwise_dot_kernels(kernels_);
    add_pool_kernels(kernels_);
    add_position_kernels(kernels_);
    add_row_kernels(kernels_);
    add_softmax_kernels(kernels_);
    add_update_kernels(kernels_);
  }

  [[nodiscard]] std::string description() const override {
    return fmt::format("CPU ({}, {} thread{})", hwy::TargetName(target_), pool_.threads(),
                       pool_.threads() == 1 ? "" : "s");
  }

  [[nodiscard]] const KernelTable& kernels() const override { return kernels_; }
  [[nodiscard]] bool is_host() const override { return true; }
  [[nodiscard]] int threads() const override { return pool_.threads(); }

  Memory allocate(Index bytes) override {
    if (bytes >= kMappedBytes) {
      return own_mapping(
          ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
          bytes);
    }
    const Index padded = round_up(std::max<Index>(bytes, 1), kMemoryAlignment);
    void* memory = std::aligned_alloc(kMemoryAlignment, padded);
    if (memory == nullptr) fail_to_allocate(bytes);
    return {static_cast<std::byte*>(memory), [](std::byte* data) { std::free(data); }};
  }

  void grow(Memory& memory, Index old_bytes, Index new_bytes) override {
    Memory longer;
    if (old_bytes >= kMappedBytes) {
      longer = own_mapping(::mremap(memory.get(), old_bytes, new_bytes, MREMAP_MAYMOVE), new_bytes);
      std::ignore = memory.release();
    } else {
      longer = allocate(new_bytes);
      std::copy_n(memory.get(), old_bytes, longer.get());
    }
    memory = std::move(longer);
  }

  std::unique_ptr<Stream> create_stream() override {
    return std::make_unique<CpuStream>(*this, pool_);
  }

 private:
  std::int64_t target_ = best_target();
  ThreadPool pool_;
  KernelTable kernels_;
};

}  // namespace
}  // namespace cpu

int cpu_vector_bits() {
  const std::int64_t target = cpu::best_target();
  if (target == HWY_SCALAR) return 32;
  if (target == HWY_AVX2) return 256;
  return target < HWY_AVX2 ? 512 : 128;
}

std::unique_ptr<Device> make_cpu_device(int threads) {
  return std::make_unique<cpu::CpuDevice>(threads);
}

}  // namespace troupe
