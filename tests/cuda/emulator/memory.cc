// The stand-in for the CUDA runtime's memory.
//
// A device pointer is an address that nothing is mapped at, so the host crashes if it follows one,
// at any time and on any thread. Kernels and copies are given the real address in its place.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <span>

#include "core/base/environment.h"
#include "tests/cuda/emulator/machine.h"

namespace troupe::emulator {
namespace {

constexpr Index kAlignment = 256;
constexpr Index kFenceBytes = 1 << 20;
// All ones is NaN in both real types. Beyond this size, memory is left untouched and costs nothing.
constexpr Index kMostPoisonedBytes = 16 << 20;
constexpr auto kPoison = std::byte{0xFF};
constexpr auto kCanary = std::byte{0xA5};

Index page_bytes() { return sysconf(_SC_PAGESIZE); }

std::byte* reserve(Index bytes) {
  void* pages = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(pages != MAP_FAILED, "the host has no room for {} bytes", bytes);
  return static_cast<std::byte*>(pages);
}

/// It lies between canaries, and those between pages that cannot be touched.
class Allocation {
 public:
  Allocation(int on_gpu, Index size)
      : gpu(on_gpu),
        bytes(size),
        open_bytes_(round_up(size + 2 * kAlignment, page_bytes())),
        mapping_(reserve(open_bytes_ + 2 * kFenceBytes)),
        name_(reserve(size + kFenceBytes)) {
    mprotect(mapping_ + kFenceBytes, open_bytes_, PROT_READ | PROT_WRITE);
    std::fill_n(data(), std::min(bytes, kMostPoisonedBytes), kPoison);
    for (const std::span<std::byte> edge : edges()) std::ranges::fill(edge, kCanary);
  }
  Allocation(Allocation&&) = delete;
  ~Allocation() {
    munmap(mapping_, open_bytes_ + 2 * kFenceBytes);
    munmap(name_, bytes + kFenceBytes);
  }

  [[nodiscard]] std::byte* name() const { return name_; }
  [[nodiscard]] std::byte* data() const { return mapping_ + kFenceBytes + kAlignment; }

  void check_edges() const {
    for (const std::span<std::byte> edge : edges()) {
      const bool is_whole =
          edge[0] == kCanary && std::memcmp(edge.data(), &edge[1], edge.size() - 1) == 0;
      require(is_whole, "a kernel wrote out of bounds, beside an allocation of {} bytes", bytes);
    }
  }

  const int gpu;
  const Index bytes;

 private:
  [[nodiscard]] std::array<std::span<std::byte>, 2> edges() const {
    return {std::span(data() - kAlignment, data()),
            std::span(data() + bytes, mapping_ + kFenceBytes + open_bytes_)};
  }

  Index open_bytes_;
  std::byte* mapping_;
  std::byte* name_;
};

struct Heap {
  std::map<std::uintptr_t, std::shared_ptr<Allocation>> device;
  std::map<std::uintptr_t, Index> pinned;
  std::map<int, Index> used;  ///< By GPU.
};

Heap& heap() {
  static Heap& only = *new Heap;
  return only;
}

std::uintptr_t address_of(const void* pointer) { return reinterpret_cast<std::uintptr_t>(pointer); }

/// The allocation that an address lies in or a little beyond, as that of an empty view may.
std::shared_ptr<Allocation> find(std::uintptr_t address) {
  const auto after = heap().device.upper_bound(address);
  if (after == heap().device.begin()) return nullptr;
  const auto& [start, allocation] = *std::prev(after);
  if (address >= start + allocation->bytes + kFenceBytes) return nullptr;
  require(allocation->gpu == current_gpu(), "GPU {} was given memory of GPU {}", current_gpu(),
          allocation->gpu);
  return allocation;
}

}  // namespace

Index memory_of_a_gpu() {
  return std::stoll(environment("TROUPE_EMULATED_MIB").value_or("4096")) << 20;
}

std::byte* resolve(const void* pointer, Index bytes) {
  const std::shared_ptr<Allocation> allocation = find(address_of(pointer));
  require(allocation != nullptr, "a host pointer was given where device memory is needed");
  const Index offset = static_cast<const std::byte*>(pointer) - allocation->name();
  require(offset + bytes <= allocation->bytes, "{} bytes at {} are out of bounds of {}", bytes,
          offset, allocation->bytes);
  return allocation->data() + offset;
}

void require_pinned(const void* pointer, Index bytes) {
  const auto after = heap().pinned.upper_bound(address_of(pointer));
  require(after != heap().pinned.begin() &&
              address_of(pointer) + bytes <= std::prev(after)->first + std::prev(after)->second,
          "a copy's host memory is not pinned, so the host might wait for it");
}

bool is_device_address(std::uintptr_t word) { return find(word) != nullptr; }

void resolve_argument(std::uintptr_t& address, std::vector<std::function<void()>>& after) {
  const std::shared_ptr<Allocation> allocation = find(address);
  require(allocation != nullptr, "a kernel was given a host pointer, or one to freed memory");
  address += address_of(allocation->data()) - address_of(allocation->name());
  after.emplace_back([allocation] { allocation->check_edges(); });
}

// The thread that runs a kernel holds the machine's lock, and may have another GPU as its own.
std::uintptr_t resolve_stored(std::uintptr_t address) {
  const auto after = heap().device.upper_bound(address);
  require(after != heap().device.begin() &&
              address < std::prev(after)->first + std::prev(after)->second->bytes + kFenceBytes,
          "a kernel read a host pointer, or one to freed memory");
  return address_of(std::prev(after)->second->data()) + (address - std::prev(after)->first);
}

}  // namespace troupe::emulator

using namespace troupe;
using namespace troupe::emulator;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

cudaError_t cudaMalloc(void** pointer, std::size_t size) {
  const auto lock = lock_machine();
  const auto bytes = static_cast<Index>(size);
  Index& used = heap().used[current_gpu()];
  if (bytes > memory_of_a_gpu() - used) return cudaErrorMemoryAllocation;
  used += bytes;
  ++counts_of(current_gpu()).allocations;
  const auto allocation = std::make_shared<Allocation>(current_gpu(), bytes);
  *pointer = allocation->name();
  heap().device.emplace(address_of(*pointer), allocation);
  return cudaSuccess;
}

cudaError_t cudaFree(void* pointer) {
  auto lock = lock_machine();
  wait_for_gpu(lock);
  const auto freed = heap().device.extract(address_of(pointer));
  require(!freed.empty(), "cudaFree was given what cudaMalloc did not return");
  heap().used[freed.mapped()->gpu] -= freed.mapped()->bytes;
  return cudaSuccess;
}

cudaError_t cudaMallocHost(void** pointer, std::size_t size) {
  const auto lock = lock_machine();
  ++counts_of(current_gpu()).allocations;
  *pointer = new std::byte[size];
  heap().pinned.emplace(address_of(*pointer), size);
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* pointer) {
  auto lock = lock_machine();
  wait_for_gpu(lock);
  require(heap().pinned.erase(address_of(pointer)) == 1, "cudaFreeHost was given unpinned memory");
  delete[] static_cast<std::byte*>(pointer);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  const auto lock = lock_machine();
  *total = memory_of_a_gpu();
  *free = *total - heap().used[current_gpu()];
  return cudaSuccess;
}

cudaError_t cudaMemcpy2DAsync(void* to, std::size_t to_pitch, const void* from,
                              std::size_t from_pitch, std::size_t width, std::size_t height,
                              cudaMemcpyKind kind, cudaStream_t stream) {
  const auto lock = lock_machine();
  require(width <= std::min(to_pitch, from_pitch), "a copy's width exceeds its pitch");
  const auto extent = [&](std::size_t pitch) { return (height - 1) * pitch + width; };
  Counts& counts = counts_of(current_gpu());
  if (kind == cudaMemcpyHostToDevice) {
    require_pinned(from, extent(from_pitch));
    to = resolve(to, extent(to_pitch));
    ++counts.uploads;
    counts.bytes_uploaded += static_cast<Index>(width * height);
  } else {
    require(kind == cudaMemcpyDeviceToHost, "this kind of copy is not emulated");
    require_pinned(to, extent(to_pitch));
    from = resolve(from, extent(from_pitch));
    counts.bytes_downloaded += static_cast<Index>(width * height);
  }
  queue_of(stream)->push([=] {
    for (std::size_t row = 0; row < height; ++row) {
      std::memcpy(static_cast<std::byte*>(to) + row * to_pitch,
                  static_cast<const std::byte*>(from) + row * from_pitch, width);
    }
    return true;
  });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
