#pragma once

#include <deque>
#include <memory>
#include <span>

#include "kernels/cuda/allocator.h"

namespace troupe::cuda {

/// Brings host arrays to a stream's kernels. Those that come between two launches go in one copy.
class Staging {
 public:
  Staging(Device& device, std::shared_ptr<Allocator> pinned, cudaStream_t stream)
      : device_(device), pinned_allocator_(std::move(pinned)), stream_(stream) {}

  /// Its place on the device, for the launches after the next `send`.
  const std::byte* add(std::span<const std::byte> host);
  /// Lets arrays of so many bytes, each rounded up to kMemoryAlignment, lie side by side.
  void reserve(Index bytes);
  void send();

  /// Counts a call of Stream::stage, and frees what is older than that promises.
  void age();

  /// Valid for the work that is queued before the next call of any of these.
  std::byte* pinned(Index bytes);
  /// For when no copy is in flight.
  void reuse_pinned() { pinned_.used = 0; }
  /// A block that the caller keeps.
  [[nodiscard]] Memory own_pinned(Index bytes) const { return pinned_allocator_->allocate(bytes); }

 private:
  /// Many small copies share one, from front to back.
  struct Chunk {
    [[nodiscard]] bool has_room(Index wanted) const { return memory && used + wanted <= bytes; }
    std::byte* take(Index wanted);

    Memory memory;
    Index bytes = 0;
    Index used = 0;
    Index last_age = 0;
  };
  struct Copy {
    std::byte* to = nullptr;
    const std::byte* from = nullptr;
    Index bytes = 0;
  };

  void reserve_on_device(Index bytes);
  void reserve_pinned(Index bytes);

  Device& device_;
  std::shared_ptr<Allocator> pinned_allocator_;
  cudaStream_t stream_;
  Chunk pinned_;
  std::deque<Chunk> on_device_;  ///< The oldest first.
  Index age_ = 0;
  Copy unsent_;
};

/// A larger copy goes in several transfers, so that it does not pin its whole size.
inline constexpr Index kTransferBytes = 16 << 20;

}  // namespace troupe::cuda
