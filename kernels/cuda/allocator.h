#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "kernels/cuda/gpu.h"

namespace troupe::cuda {

enum class Place : std::uint8_t { kDevice, kPinnedHost };

/// Keeps freed blocks for reuse, because cudaMalloc is slow and cudaFree waits for the whole GPU.
/// Any thread may free a block while work that uses it is queued on any stream: the block rests
/// until every stream has passed the point at which it was freed.
class Allocator : public std::enable_shared_from_this<Allocator> {
 public:
  Allocator(std::shared_ptr<Gpu> gpu, Place place) : gpu_(std::move(gpu)), place_(place) {}
  Allocator(Allocator&&) = delete;
  ~Allocator();

  /// The memory keeps the allocator alive.
  Memory allocate(Index bytes);

  /// The GPU's, with the blocks that are kept here counted as free.
  MemoryRoom room();

 private:
  struct Block {
    std::byte* data = nullptr;
    Index bytes = 0;
  };
  struct Resting {
    Block block;
    std::vector<Event> until;
  };

  Block take_cached(Index bytes);
  /// Without data if there is no room.
  Block take_new(Index bytes);
  void put_back(Block block) noexcept;
  void wake_rested();
  void release_cached();
  void release(Block block) const;

  std::shared_ptr<Gpu> gpu_;
  Place place_;
  std::mutex mutex_;
  std::deque<Resting> resting_;  ///< In the order in which they will wake.
  std::multimap<Index, std::byte*> ready_;
};

}  // namespace troupe::cuda
