#pragma once

// Ranks on one host read each other's long messages where they lie. Through MPI, those would be
// copied twice, in small pieces that both sides must be there for.

#include <deque>
#include <map>
#include <memory>
#include <span>

#include "dist/comm/round.h"
#include "dist/comm/shared_heap.h"

namespace troupe::comm {

/// A CPU whose memory comes from a shared heap, and the heaps of the ranks that can read it.
class Neighbours final : public Device {
 public:
  using Heaps = std::map<int, std::unique_ptr<SharedHeap>>;  ///< By rank in the transport.

  Neighbours(Device& host, std::unique_ptr<SharedHeap> own, Heaps others)
      : host_(host), own_(std::move(own)), others_(std::move(others)) {}

  [[nodiscard]] const SharedHeap& own_heap() const { return *own_; }
  /// Null if the rank is no neighbour.
  [[nodiscard]] const SharedHeap* heap_of(int rank) const {
    const auto found = others_.find(rank);
    return found == others_.end() ? nullptr : found->second.get();
  }

  [[nodiscard]] std::string description() const override { return host_.description(); }
  [[nodiscard]] const KernelTable& kernels() const override { return host_.kernels(); }
  [[nodiscard]] bool is_host() const override { return true; }
  Memory allocate(Index bytes) override { return own_->allocate(bytes); }
  std::unique_ptr<Stream> create_stream() override { return host_.create_stream(); }

 private:
  Device& host_;
  std::unique_ptr<SharedHeap> own_;
  Heaps others_;
};

/// Carries a round's long row messages between neighbours, in two transfers. The first has the
/// place of each message. The second has a receipt for each that was read there, after which its
/// sender may change it, and those that lay outside the heap, whole.
class DirectReads {
 public:
  /// Replaces such messages with their places. `members` gives each peer's rank in the transport.
  DirectReads(Round& round, const Neighbours& neighbours, std::span<const int> members);

  /// After the round's transfer. Returns the second.
  [[nodiscard]] Round read();

  [[nodiscard]] Index bytes_read_by_others() const { return bytes_read_by_others_; }

 private:
  static constexpr Index kElsewhere = -1;

  struct Place {
    Index offset = kElsewhere;
    Index bytes = 0;
  };

  template <class Rows>
  struct Message {
    int peer = 0;
    Rows rows;
    const SharedHeap* heap = nullptr;  ///< The peer's.
    Place place;
    std::byte receipt{};
  };

  std::deque<Message<ConstView>> sends_;
  std::deque<Message<View>> receives_;
  Index bytes_read_by_others_ = 0;
};

}  // namespace troupe::comm
