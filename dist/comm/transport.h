#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>

#include "core/base/error.h"
#include "kernels/view.h"

namespace troupe::comm {

using Deadline = std::chrono::steady_clock::time_point;

struct Send {
  int peer = 0;
  std::span<const std::byte> bytes;
};

struct Receive {
  int peer = 0;
  std::span<std::byte> bytes;
};

/// Moves bytes between the ranks of a job. One thread at a time uses it.
class Transport {
 public:
  virtual ~Transport() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  /// A number that the ranks of one host share.
  [[nodiscard]] virtual int host_of(int /*rank*/) const { return 0; }

  /// Does all the sends and receives together, so their order cannot deadlock. Messages between two
  /// ranks match in the order given, and both sides know their sizes, which are not zero.
  ///
  /// Returns nothing when all are done, or a peer that was still awaited at the deadline, after
  /// which the transport cannot be used again.
  [[nodiscard]] virtual std::optional<int> transfer(std::span<const Send> sends,
                                                    std::span<const Receive> receives,
                                                    Deadline deadline) = 0;

  [[nodiscard]] virtual bool has_allreduce() const { return false; }
  /// Its own sum of one row in host memory over some ranks, first within each host. All get the
  /// same bits. Returns false at the deadline, after which the transport cannot be used again.
  [[nodiscard]] virtual bool allreduce(std::span<const int> /*ranks*/, View /*values*/,
                                       Deadline /*deadline*/) {
    throw Error("this transport has no allreduce");
  }
};

}  // namespace troupe::comm
