#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "kernels/device.h"

namespace troupe::comm {

/// Host memory that other processes of this user on this machine can map. It is a sparse file with
/// no name, which ends with the last process that holds it, however that ends.
class SharedHeap {
 public:
  /// Null if the system or the process's limits do not allow one.
  static std::unique_ptr<SharedHeap> create();
  /// Another's heap, for reading. Null if it is on another host, or out of this process's reach.
  static std::unique_ptr<SharedHeap> open(const std::string& address);

  /// It closes the file, and unmaps the bytes.
  SharedHeap(int file, std::span<std::byte> bytes) : file_(file), bytes_(bytes) {}
  SharedHeap(SharedHeap&&) = delete;
  ~SharedHeap();

  /// What `open` takes.
  [[nodiscard]] std::string address() const;

  /// Pages go back to the system when they are freed, but their offsets are not used again. So it
  /// suits a few buffers that last, or that grow by a factor.
  Memory allocate(Index bytes);

  /// Nothing for memory that lies elsewhere.
  [[nodiscard]] std::optional<Index> offset_of(const std::byte* data) const;
  /// Throws if they are not all in the heap.
  [[nodiscard]] std::span<const std::byte> bytes_at(Index offset, Index count) const;

 private:
  /// Tells this file from others, in every process.
  [[nodiscard]] std::string identity() const;

  int file_;
  std::span<std::byte> bytes_;
  std::atomic<Index> used_ = 0;
};

}  // namespace troupe::comm
